//! Who slabs are charged to, and how many are kept for topics that have reserved some.

use crate::accumulator::SLAB_BYTES;

pub(super) const ACCOUNTS: usize = 64;
/// A reservation has an account for partitions without a leader, and these for the brokers.
const BROKER_ACCOUNTS_EACH: usize = 4;
pub(crate) const RESERVATIONS_MAX: usize = 8;
/// A record that waits for its partition can have this part of its topic's memory. Together they can fill three
/// quarters, and each is moved through what is left.
pub(crate) const UNASSIGNED_SIZE_DIVISOR: usize = 5;

/// Slabs are charged to the broker that leads their partition, so that one broker cannot come to hold them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Account(pub(in crate::accumulator) u16);

impl Account {
    pub const LEADERLESS: Self = Self(0);

    /// This account's place in a set of them.
    pub fn bit(self) -> u64 {
        1 << self.0
    }

    pub fn all_in(set: u64) -> impl Iterator<Item = Self> {
        (0..ACCOUNTS as u16).map(Self).filter(move |account| set & account.bit() != 0)
    }
}

/// What a partition's batches may pile up behind. Each has accounts of its own, so that it cannot crowd out the others.
#[derive(Clone, Copy)]
pub(crate) enum Bottleneck {
    Leader,
    Compression,
    Disk,
}

/// How many slabs each reserving topic is sure of. Their accounts are the last, and nobody else is charged to those.
#[derive(Default)]
pub(crate) struct Reservations(Box<[u32]>);

impl Reservations {
    pub fn of_bytes(bytes: impl Iterator<Item = usize>) -> Self {
        Self(bytes.take(RESERVATIONS_MAX).map(|bytes| (bytes / SLAB_BYTES) as u32).collect())
    }

    /// `leader` counts the brokers from 0.
    pub fn account(&self, reservation: Option<usize>, leader: Option<usize>, bottleneck: Bottleneck) -> Account {
        let common = Self::first_account(self.0.len()) + BROKER_ACCOUNTS_EACH;
        Account(match (reservation.map(Self::first_account), leader) {
            (first, None) => first.unwrap_or(0),
            (Some(first), Some(leader)) => first + 1 + leader % BROKER_ACCOUNTS_EACH,
            (None, Some(leader)) => match bottleneck {
                Bottleneck::Leader => 1 + 2 * leader % common,
                Bottleneck::Compression => 1 + (2 * leader + 1) % common,
                Bottleneck::Disk => common - leader % common,
            },
        } as u16)
    }

    /// What all but `reservation` have reserved.
    pub fn bytes_of_others(&self, reservation: Option<usize>) -> usize {
        let others = self.0.iter().enumerate().filter(|&(other, _)| Some(other) != reservation);
        others.map(|(_, &slabs)| slabs as usize * SLAB_BYTES).sum()
    }

    /// How many free slabs `account` must leave for others, given what each account holds.
    #[inline]
    pub(super) fn kept_from(&self, account: Account, held: impl Fn(usize) -> u32) -> u32 {
        let unused = |(reservation, &slabs): (usize, &u32)| {
            let accounts = Self::first_account(reservation)..=Self::first_account(reservation) + BROKER_ACCOUNTS_EACH;
            if accounts.contains(&account.0.into()) { 0 } else { slabs.saturating_sub(accounts.map(&held).sum()) }
        };
        self.0.iter().enumerate().map(unused).sum()
    }

    /// Whether the accounts without a leader, of which `taker` has just come to hold more, leave each other the room to
    /// move a record to its partition. What a broker's accounts hold does not count, since that drains by itself.
    pub(super) fn leave_room_for_moves(&self, taker: Account, pool_slabs: u32, held: impl Fn(usize) -> u32) -> bool {
        let reserving = self.0.iter().enumerate().map(|(it, &reserved)| (Self::first_account(it), reserved));
        let mut leaderless = reserving.chain([(Account::LEADERLESS.0.into(), 0)]);
        let Some((taker, reserved)) = leaderless.clone().find(|&(account, _)| account == usize::from(taker.0)) else {
            return true;
        };
        let unreserved = pool_slabs.saturating_sub(self.0.iter().sum());
        let beyond: u32 = leaderless.clone().map(|(account, reserved)| held(account).saturating_sub(reserved)).sum();
        let has_room = |(account, reserved): (usize, u32)| {
            let (usable, held) = (unreserved + reserved, held(account));
            held == 0 || beyond + held.min(reserved) + room_for_a_move(usable) <= usable
        };
        held(taker) <= reserved - reserved.div_ceil(4) || leaderless.all(has_room)
    }

    fn first_account(reservation: usize) -> usize {
        ACCOUNTS - (reservation + 1) * (1 + BROKER_ACCOUNTS_EACH)
    }
}

/// The slabs for the largest record that may wait for its partition, and the page for its tag.
fn room_for_a_move(usable_slabs: u32) -> u32 {
    (usable_slabs / 4).max(usable_slabs / UNASSIGNED_SIZE_DIVISOR as u32 + 2)
}

#[cfg(test)]
#[test]
fn no_account_is_shared_with_a_reservation() {
    for count in 0..=RESERVATIONS_MAX {
        let reservations = Reservations::of_bytes(std::iter::repeat_n(SLAB_BYTES, count));
        let accounts_of = |reservation| {
            let leaders = (0..100).map(Some).chain([None]);
            let all = leaders.flat_map(|leader| {
                [Bottleneck::Leader, Bottleneck::Compression, Bottleneck::Disk]
                    .map(|it| reservations.account(reservation, leader, it))
            });
            all.fold(0, |set, account| set | account.bit())
        };
        let sets: Vec<u64> = (0..count).map(Some).chain([None]).map(accounts_of).collect();
        assert_eq!(sets.iter().map(|set| set.count_ones()).sum::<u32>(), 64);
        assert_eq!(sets.iter().fold(0, |all, set| all | set), u64::MAX);
    }
}
