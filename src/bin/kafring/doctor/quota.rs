//! The CPU limit that control groups set for this process, in either version of them.

use std::fs;
use std::path::{Path, PathBuf};

/// How many cores' worth of time the process may use.
pub fn cpu_limit() -> Option<f64> {
    lowest_limit(|path| fs::read_to_string(path).unwrap_or_default())
}

/// A limit holds for all groups below it, and systemd sets it on a service or on any slice above that.
fn lowest_limit(read: impl Fn(&Path) -> String) -> Option<f64> {
    let (groups, mounts) = (read(Path::new("/proc/self/cgroup")), read(Path::new("/proc/self/mountinfo")));
    let limit_of = |group: &Path| {
        let words = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|file| read(&group.join(file))).join(" ");
        // No limit is "max" or -1.
        let mut numbers = words.split_whitespace().map(|word| word.parse::<u64>().ok());
        Some(numbers.next()?? as f64 / numbers.next()?? as f64)
    };
    let limits = mounts.lines().filter_map(|mount| own_group(mount, &groups)).flat_map(|(mount_point, group)| {
        group.ancestors().filter_map(|group| limit_of(&mount_point.join(group))).collect::<Vec<_>>()
    });
    limits.min_by(f64::total_cmp)
}

/// If this line of `mountinfo` shows groups that can limit the CPU: its mount point, and our group below that.
fn own_group(mount: &str, groups: &str) -> Option<(PathBuf, PathBuf)> {
    let has_cpu = |list: &str| list.split(',').any(|name| name == "cpu");
    let (place, kind) = mount.split_once(" - ")?;
    let is_version_2 = match kind.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => true,
        ["cgroup", _, options] if has_cpu(options) => false,
        _ => return None,
    };
    let [_, _, _, root, mount_point, ..] = place.split(' ').collect::<Vec<_>>()[..] else { return None };
    let group = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        (if is_version_2 { controllers.is_empty() } else { has_cpu(controllers) }).then_some(Path::new(path))
    })?;
    // A container may see only its own part of the tree.
    Some((mount_point.into(), group.strip_prefix(root).unwrap_or(Path::new("")).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<f64> {
        let files = [files, &[("/proc/self/cgroup", groups), ("/proc/self/mountinfo", mounts)]].concat();
        lowest_limit(|path| files.iter().find(|file| Path::new(file.0) == path).map_or("", |file| file.1).to_owned())
    }

    #[test]
    fn the_lowest_limit_of_a_service_and_its_slices_counts() {
        let mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n35 24 0:30 / /cg rw shared:9 - cgroup2 cgroup2 rw\n";
        let of = |slice, service| {
            let files = [("/cg/a.slice/cpu.max", slice), ("/cg/a.slice/b.service/cpu.max", service)];
            limit("0::/a.slice/b.service\n", mounts, &files)
        };
        assert_eq!(of("max 100000\n", "max 100000\n"), None);
        assert_eq!(of("max 100000\n", "150000 100000\n"), Some(1.5));
        assert_eq!(of("50000 100000\n", "150000 100000\n"), Some(0.5));
        assert_eq!(limit("0::/\n", mounts, &[("/cg/cpu.max", "200000 100000\n")]), Some(2.0), "in a container");
    }

    #[test]
    fn version_1_is_read_on_a_host_and_in_a_container() {
        let groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n";
        let of = |root: &str, folder: &str, quota| {
            let mounts = format!("40 35 0:33 {root} /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
            let (time, period) = (format!("{folder}/cpu.cfs_quota_us"), format!("{folder}/cpu.cfs_period_us"));
            limit(groups, &mounts, &[(&time, quota), (&period, "100000\n")])
        };
        assert_eq!(of("/", "/cg/cpu/docker/1f", "25000\n"), Some(0.25));
        assert_eq!(of("/docker/1f", "/cg/cpu", "25000\n"), Some(0.25));
        assert_eq!(of("/", "/cg/cpu/docker/1f", "-1\n"), None);
    }
}
