//! How the leader of a classic group shares out the partitions.

use std::collections::{BTreeMap, BTreeSet};

use crate::consumer::settings::Assignor;
use crate::protocol::group::{PartitionsByTopic, Subscription};

pub(super) struct Applicant {
    pub id: String,
    pub instance: Option<String>,
    pub subscription: Subscription,
}

type Partition<'a> = (&'a str, u32);

/// Each applicant's share, in their order. `counts` has the partitions of each topic.
pub(super) fn assign(
    assignor: Assignor,
    applicants: &[Applicant],
    counts: &BTreeMap<String, u32>,
) -> Vec<PartitionsByTopic> {
    // Static members go by their instance ids, which outlast a restart.
    let mut order: Vec<_> = (0..applicants.len()).collect();
    order.sort_by_key(|&it| (applicants[it].instance.is_none(), &applicants[it].instance, &applicants[it].id));
    let wanted: Vec<BTreeSet<&str>> =
        applicants.iter().map(|it| it.subscription.topics.iter().map(String::as_str).collect()).collect();
    let topics = counts.iter().filter_map(|(name, &count)| {
        let readers: Vec<_> = order.iter().copied().filter(|&it| wanted[it].contains(name.as_str())).collect();
        (!readers.is_empty()).then_some(Topic { name, count, readers })
    });
    let (topics, mut shares) = (topics.collect::<Vec<_>>(), vec![Vec::new(); applicants.len()]);
    match assignor {
        Assignor::Range => range(&topics, &mut shares),
        Assignor::RoundRobin => round_robin(&topics, &order, &wanted, &mut shares),
        Assignor::CooperativeSticky => cooperative_sticky(topics, applicants, &wanted, &mut shares),
    }
    let by_topic = |mut share: Vec<Partition<'_>>| {
        share.sort_unstable();
        share.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0.into(), run.iter().map(|it| it.1).collect())).collect()
    };
    shares.into_iter().map(by_topic).collect()
}

struct Topic<'a> {
    name: &'a str,
    count: u32,
    /// The applicants that subscribe to it. There is at least one.
    readers: Vec<usize>,
}

fn range<'a>(topics: &[Topic<'a>], shares: &mut [Vec<Partition<'a>>]) {
    for Topic { name, count, readers } in topics {
        let (mut numbers, each, extra) = (0..*count, *count as usize / readers.len(), *count as usize % readers.len());
        for (place, &reader) in readers.iter().enumerate() {
            shares[reader].extend(numbers.by_ref().take(each + usize::from(place < extra)).map(|it| (*name, it)));
        }
    }
}

fn round_robin<'a>(
    topics: &[Topic<'a>],
    order: &[usize],
    wanted: &[BTreeSet<&str>],
    shares: &mut [Vec<Partition<'a>>],
) {
    let mut turns = order.iter().cycle();
    for topic in topics {
        let readers = turns.by_ref().filter(|&&it| wanted[it].contains(topic.name));
        (0..topic.count).zip(readers).for_each(|(number, &reader)| shares[reader].push((topic.name, number)));
    }
}

fn cooperative_sticky<'a>(
    mut topics: Vec<Topic<'a>>,
    applicants: &[Applicant],
    wanted: &[BTreeSet<&str>],
    shares: &mut [Vec<Partition<'a>>],
) {
    let owners = owners(applicants);
    let mut unowned = Vec::new();
    // Those with the fewest readers leave the least choice.
    topics.sort_by_key(|topic| topic.readers.len());
    for topic in &topics {
        for partition in (0..topic.count).map(|number| (topic.name, number)) {
            match owners.get(&partition) {
                Some(&Some(owner)) if wanted[owner].contains(topic.name) => shares[owner].push(partition),
                _ => unowned.push((partition, &topic.readers)),
            }
        }
    }
    for (partition, readers) in unowned {
        let lightest = readers.iter().min_by_key(|&&reader| shares[reader].len());
        lightest.into_iter().for_each(|&reader| shares[reader].push(partition));
    }
    while let Some((giver, place, taker)) = next_move(wanted, shares) {
        let partition = shares[giver].remove(place);
        shares[taker].push(partition);
    }
    // A partition that moves goes to nobody until whoever claims it has let go, and has joined again.
    for (member, share) in shares.iter_mut().enumerate() {
        share.retain(|partition| owners.get(partition).is_none_or(|&owner| owner == Some(member)));
    }
}

/// Of two claims, that of the later generation holds. A tie leaves the partition claimed, but by nobody.
fn owners(applicants: &[Applicant]) -> BTreeMap<Partition<'_>, Option<usize>> {
    let mut claims = BTreeMap::new();
    for (member, Applicant { subscription: Subscription { owned, generation, .. }, .. }) in
        applicants.iter().enumerate()
    {
        for partition in owned.iter().flat_map(|(topic, numbers)| numbers.iter().map(|&it| (topic.as_str(), it))) {
            let claim = claims.entry(partition).or_insert((*generation, Some(member)));
            if claim.0 < *generation {
                *claim = (*generation, Some(member));
            } else if claim.0 == *generation && claim.1 != Some(member) {
                claim.1 = None;
            }
        }
    }
    claims.into_iter().map(|(partition, (_, owner))| (partition, owner)).collect()
}

/// From the fullest member that can give to the emptiest that can take, the partition that it got last.
fn next_move(wanted: &[BTreeSet<&str>], shares: &[Vec<Partition<'_>>]) -> Option<(usize, usize, usize)> {
    let mut by_load: Vec<_> = (0..shares.len()).collect();
    by_load.sort_by_key(|&member| shares[member].len());
    by_load.iter().rev().find_map(|&giver| {
        let mut takers = by_load.iter().take_while(|&&taker| shares[taker].len() + 1 < shares[giver].len());
        takers.find_map(|&taker| {
            Some((giver, shares[giver].iter().rposition(|(topic, _)| wanted[taker].contains(topic))?, taker))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applicant(id: usize, topics: &[&str]) -> Applicant {
        let topics = topics.iter().map(|&topic| topic.into()).collect();
        Applicant {
            id: format!("m{id:02}"),
            instance: None,
            subscription: Subscription { topics, ..Default::default() },
        }
    }

    fn flat(share: &PartitionsByTopic) -> Vec<String> {
        share.iter().flat_map(|(topic, numbers)| numbers.iter().map(move |it| format!("{topic}{it}"))).collect()
    }

    /// One rebalance, after which each member owns its share.
    fn rebalance(assignor: Assignor, members: &mut [Applicant], counts: &[(&str, u32)]) -> Vec<Vec<String>> {
        let shares = assign(assignor, members, &counts.iter().map(|&(name, count)| (name.into(), count)).collect());
        let generation = members.iter().map(|it| it.subscription.generation).max().unwrap() + 1;
        for (member, share) in members.iter_mut().zip(&shares) {
            (member.subscription.owned, member.subscription.generation) = (share.clone(), generation);
        }
        shares.iter().map(flat).collect()
    }

    #[test]
    fn range_and_round_robin_give_what_their_java_documentation_shows() {
        let mut members = [applicant(1, &["a", "b"]), applicant(0, &["a", "b"])];
        let shares = rebalance(Assignor::Range, &mut members, &[("a", 3), ("b", 3)]);
        assert_eq!(shares, [vec!["a2", "b2"], vec!["a0", "a1", "b0", "b1"]]);
        let mut members = [applicant(0, &["a"]), applicant(1, &["a", "b"]), applicant(2, &["a", "b", "c"])];
        let shares = rebalance(Assignor::RoundRobin, &mut members, &[("a", 1), ("b", 2), ("c", 3), ("unread", 1)]);
        assert_eq!(shares, [vec!["a0"], vec!["b0"], vec!["b1", "c0", "c1", "c2"]]);
    }

    #[test]
    fn a_claim_from_an_old_generation_loses_and_a_tie_voids_both() {
        for (generations, expected) in [([3, 7], [0, 1]), ([7, 3], [1, 0]), ([7, 7], [0, 0])] {
            let mut members = [applicant(0, &["a"]), applicant(1, &["a"])];
            for (member, generation) in members.iter_mut().zip(generations) {
                (member.subscription.owned, member.subscription.generation) =
                    ([("a".into(), vec![0])].into(), generation);
            }
            let shares = rebalance(Assignor::CooperativeSticky, &mut members, &[("a", 1)]);
            assert_eq!([shares[0].len(), shares[1].len()], expected);
        }
    }

    #[test]
    fn a_newcomer_takes_no_more_than_its_share_and_only_in_the_second_round() {
        let mut members = vec![applicant(0, &["a"]), applicant(1, &["a"])];
        let before = rebalance(Assignor::CooperativeSticky, &mut members, &[("a", 12)]);
        members.push(applicant(2, &["a"]));
        for sizes in [[4, 4, 0], [4, 4, 4]] {
            let shares = rebalance(Assignor::CooperativeSticky, &mut members, &[("a", 12)]);
            assert_eq!(shares.iter().map(Vec::len).collect::<Vec<_>>(), sizes);
            assert!(shares.iter().zip(&before).all(|(now, before)| now.iter().all(|it| before.contains(it))));
        }
    }

    #[test]
    fn whatever_members_subscribe_to_every_partition_gets_one_owner() {
        let mut rng = fastrand::Rng::with_seed(1);
        for assignor in [Assignor::Range, Assignor::RoundRobin, Assignor::CooperativeSticky] {
            let mut members = vec![applicant(0, &["a", "b", "c"])];
            for id in 1..300 {
                let topics: Vec<_> = ["a", "b", "c", "missing"].into_iter().filter(|_| rng.bool()).collect();
                members.push(applicant(id, &topics));
                members.retain(|member| member.id == "m00" || rng.u8(..6) > 0);
                let counts = [("a", 1 + id as u32 / 20), ("b", 7), ("c", 2)];
                let owned: Vec<_> = members.iter().map(|member| flat(&member.subscription.owned)).collect();
                let first = rebalance(assignor, &mut members, &counts);
                if assignor == Assignor::CooperativeSticky {
                    let is_anothers =
                        |member, it| (0..owned.len()).any(|other| other != member && owned[other].contains(it));
                    assert!(
                        first.iter().enumerate().all(|(member, share)| !share.iter().any(|it| is_anothers(member, it)))
                    );
                }
                let total = counts.iter().map(|it| it.1 as usize).sum();
                let rounds = std::iter::repeat_with(|| rebalance(assignor, &mut members, &counts).concat());
                let all = rounds.take(4).find(|all| all.len() >= total).expect("the group settles");
                assert_eq!((all.len(), all.iter().collect::<BTreeSet<_>>().len()), (total, total));
                assert!(
                    members.iter().all(|it| it.subscription.owned.keys().all(|t| it.subscription.topics.contains(t)))
                );
            }
        }
    }
}
