//! The cores that this process may use.

pub fn cpuset() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
}

/// As the kernel and the setting `cores` write it, such as `0-3,8`.
pub fn list(cores: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cores.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}
