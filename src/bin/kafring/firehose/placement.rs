//! Which cores the shards and the senders get.

/// An empty list means that those threads are not pinned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub shard_cores: Vec<usize>,
    pub sender_cores: Vec<usize>,
}

impl Placement {
    /// Shards take the `chosen` cores, or else the last of the cpuset, since the first usually serve more interrupts.
    /// Senders take what is left.
    pub fn new(shards: usize, chosen: &[usize], cpuset: &[usize]) -> Self {
        let shard_cores = match chosen {
            [] => &cpuset[cpuset.len().saturating_sub(shards)..],
            _ => &chosen[..shards.min(chosen.len())],
        };
        let sender_cores = cpuset.iter().rev().filter(|core| !shard_cores.contains(core)).copied().collect();
        Self { shard_cores: shard_cores.to_vec(), sender_cores }
    }

    pub fn core_of_sender(&self, sender: usize) -> Option<usize> {
        self.sender_cores.iter().cycle().nth(sender).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(shards: usize, chosen: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let placement = Placement::new(shards, chosen, &[4, 5, 8, 9]);
        (placement.shard_cores, placement.sender_cores)
    }

    #[test]
    fn senders_get_only_the_cores_that_shards_leave() {
        assert_eq!(place(1, &[]), (vec![9], vec![8, 5, 4]));
        assert_eq!(place(6, &[]), (vec![4, 5, 8, 9], vec![]));
        assert_eq!(place(2, &[4, 8, 9]), (vec![4, 8], vec![9, 5]));
    }
}
