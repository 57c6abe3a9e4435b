//! A producer with a spool, in a process of its own beside the world's producer.

use std::ops::Range;
use std::time::Duration;

use super::World;
use super::host::{Host, HostDoorbell};
use crate::producer::api::Assembly;
use crate::runtime::clock::WallClock;
use crate::simulation::record::timestamp_of;
use crate::spool::memory::MemoryDisk;
use crate::{Builder, Error, Producer};

impl World {
    /// Returns the numbers of its threads too. The spool's is the last.
    pub fn start_spooling(
        &mut self,
        builder: Builder,
        disk: &MemoryDisk,
        clock_lead: Duration,
    ) -> Result<(Producer, Range<usize>), Error> {
        builder.settings.validate().unwrap();
        let bells: Vec<_> = (0..builder.settings.runtime.shard_count() + 2).map(|_| HostDoorbell::new()).collect();
        let mut doorbells: Vec<_> = bells.iter().map(|bell| bell.doorbell.clone()).collect();
        let spool = doorbells.pop().map(|doorbell| (Box::new(disk.clone()) as _, doorbell));
        let unix_millis = timestamp_of(0) + (self.now + clock_lead).as_millis() as i64;
        let clock = WallClock { instant: self.start + self.now, unix_millis };
        let Assembly { producer, control, shards, spooler } =
            Assembly::new(builder, 1, &doorbells, spool, clock, self.rng.fork())?;
        let first = self.hosts.len();
        self.hosts.extend([control].into_iter().chain(shards).chain(spooler).zip(bells).map(Host::new));
        self.hosts[first..].iter_mut().for_each(|host| host.due = Some(self.now));
        Ok((producer, first..self.hosts.len()))
    }

    pub fn slow_down(&mut self, host: usize, slowness: Duration) {
        self.hosts[host].slowness = slowness;
    }
}
