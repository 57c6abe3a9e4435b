//! Has the tests load the librdkafka that they were linked against, and not an older one of the system's.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=PKG_CONFIG_PATH");
    // Without one that pkg-config knows, rdkafka builds its own and links it statically.
    if let Ok(output) = Command::new("pkg-config").args(["--variable=libdir", "rdkafka"]).output()
        && output.status.success()
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", String::from_utf8_lossy(&output.stdout).trim());
    }
}
