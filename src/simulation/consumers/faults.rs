//! What goes wrong around a group.

use super::{Protocol, Run};
use crate::broker::model::{Api, Fault, Isolation};
use crate::simulation::faults::ClusterFault;
use crate::simulation::plan::{ORDERS, Severity};
use crate::simulation::world::Damage;
use crate::simulation::{ms, pick};

impl Run {
    /// Takes away records that members may have read: an unclean election, or a new topic of the same name.
    pub(super) fn rewrite_log(&mut self) {
        self.checker.note_rewrite(&self.world);
        let (rng, cluster) = (&mut self.world.rng, &mut self.world.cluster);
        let Some(count) = cluster.partition_count(ORDERS) else { return };
        let partition = rng.u32(..count);
        match rng.choice(cluster.records(ORDERS, partition, Isolation::Uncommitted)).filter(|_| rng.bool()) {
            Some(record) => {
                cluster.truncate(ORDERS, partition, record.offset).unwrap();
                self.world.trace(format_args!("partition {partition} is truncated at {}", record.offset));
            }
            None => {
                let fault = ClusterFault::Remake(ORDERS, ms(pick(rng, &[0, 0, 40, 1200])), count + rng.u32(..2));
                self.world.inject(fault);
            }
        }
        // An old position that is within the new log is the dangerous one.
        (0..3).for_each(|_| self.write());
    }

    pub(super) fn random_fault(&mut self) -> ClusterFault {
        use Api::*;
        let (rng, severity) = (&mut self.world.rng, self.plan.severity);
        let own: &[_] = if self.protocol == Protocol::Incremental {
            &[ConsumerGroupHeartbeat]
        } else {
            &[JoinGroup, SyncGroup, Heartbeat]
        };
        let (of_member, of_leader) = (pick(rng, own), pick(rng, &[Fetch, Fetch, ListOffsets, OffsetForLeaderEpoch]));
        let of_coordinator = pick(rng, &[of_member, of_member, OffsetCommit, OffsetFetch]);
        let (any, times) = (pick(rng, &[of_leader, of_coordinator, Metadata, FindCoordinator]), pick(rng, &[1, 1, 3]));
        let node = rng.u32(..self.plan.nodes);
        match rng.u8(..12) {
            0..4 if severity == Severity::Lying => {
                ClusterFault::Reply(pick(rng, &[of_leader, of_coordinator]), Damage::Garbled)
            }
            0 => ClusterFault::Request(any, pick(rng, &[Fault::DropRequest, Fault::DropReply, Fault::Hang]), times),
            1 => ClusterFault::Request(any, Fault::Delay(ms(pick(rng, &[40, 400, 1500]))), 1),
            2 => ClusterFault::Request(of_leader, Fault::Error(pick(rng, &[-1, 3, 5, 6, 9, 56, 74, 75, 78])), times),
            3 => ClusterFault::Request(of_coordinator, Fault::Error(pick(rng, &[7, 14, 15, 16])), times),
            4 => ClusterFault::Reply(any, pick(rng, &Damage::NOTICEABLE)),
            5 if severity > Severity::Benign => {
                ClusterFault::Request(pick(rng, &[of_member, OffsetCommit]), Fault::Error(25), 1)
            }
            6 => {
                self.world.cluster.move_coordinator(node).unwrap();
                self.world.cluster.forget_fetch_sessions(node).unwrap();
                ClusterFault::Reset(node)
            }
            7 => {
                // The topic may be gone for the moment.
                _ = self.world.cluster.prefer_replica(ORDERS, 0, Some(node));
                ClusterFault::Elect((ORDERS, 0), rng.u32(..self.plan.nodes))
            }
            // Those of the network, the nodes, the leaders and the number of partitions.
            _ => ClusterFault::random(rng.u8(..13), &self.plan, &mut self.world),
        }
    }
}
