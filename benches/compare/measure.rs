//! Runs one workload: starts the drivers, warms them up, and measures them in turn from outside.

use std::fs;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rustix::process::{Pid, Signal};

use crate::contenders::{Contender, Program};
use crate::driver::Pace;
use crate::harness::process::{Dialogue, Scratch};
use crate::sink::{CERTIFICATE, Sink, TOPIC};
use crate::workloads::{Destination, Workload};
use crate::{Options, payloads};

/// Steady workloads first warm up at this rate, since a low one would never get the JVM to compile.
const WARM_UP_RATE: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Cpu,
    Rate,
    Wire,
    Memory,
    Load,
    P50,
    P99,
    P999,
}

impl Metric {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Cpu => "CPU ns/record",
            Self::Rate => "M records/s",
            Self::Wire => "bytes sent/record",
            Self::Memory => "peak MiB",
            Self::Load => "% of a core",
            Self::P50 => "p50 µs",
            Self::P99 => "p99 µs",
            Self::P999 => "p99.9 µs",
        }
    }

    /// How many times better `ours` is than `theirs`.
    pub fn advantage(self, ours: f64, theirs: f64) -> f64 {
        if self == Self::Rate { ours / theirs } else { theirs / ours }
    }
}

/// One round of one client.
#[derive(Debug)]
struct Sample {
    records: u64,
    bytes: u64,
    elapsed: Duration,
    cpu: Duration,
    peak_kib: u64,
    /// Nanoseconds, sorted.
    timings: Vec<u64>,
}

impl Sample {
    fn value(&self, metric: Metric) -> f64 {
        let quantile = |q: f64| self.timings[(self.timings.len() as f64 * q).ceil() as usize - 1] as f64 / 1e3;
        match metric {
            Metric::Cpu => self.cpu.as_nanos() as f64 / self.records as f64,
            Metric::Rate => self.records as f64 / self.elapsed.as_secs_f64() / 1e6,
            Metric::Wire => self.bytes as f64 / self.records as f64,
            Metric::Memory => self.peak_kib as f64 / 1024.0,
            Metric::Load => 100.0 * self.cpu.div_duration_f64(self.elapsed),
            Metric::P50 => quantile(0.5),
            Metric::P99 => quantile(0.99),
            Metric::P999 => quantile(0.999),
        }
    }
}

/// A metric over the rounds.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

/// One client's rounds of one workload.
#[derive(Debug)]
pub struct Entry {
    pub contender: Contender,
    pub failed: bool,
    samples: Vec<Sample>,
}

impl Entry {
    /// `None` if the client failed, or if the metric means nothing for a floor.
    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        if self.failed || (self.contender.is_floor() && !matches!(metric, Metric::Cpu | Metric::Rate)) {
            return None;
        }
        let mut values: Vec<f64> = self.samples.iter().map(|sample| sample.value(metric)).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Some(Spread {
            least: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            most: values[last],
        })
    }
}

/// A workload's results.
#[derive(Debug)]
pub struct Row {
    pub workload: &'static Workload,
    pub entries: Vec<Entry>,
}

impl Row {
    pub fn median(&self, contender: Contender, metric: Metric) -> Option<f64> {
        Some(self.entries.iter().find(|entry| entry.contender == contender)?.spread(metric)?.median)
    }
}

/// The drivers that a run needs.
#[derive(Debug)]
pub struct Bench<'a> {
    options: &'a Options,
    pub programs: Vec<Program>,
}

fn takes_part(contender: Contender, workload: &Workload) -> bool {
    if contender.setting().is_some() {
        return workload.variants.contains(&contender);
    }
    if workload.destination == Destination::KafkaTls {
        return matches!(contender, Contender::Kafring | Contender::Librdkafka);
    }
    if workload.commit_ms.is_some() {
        return matches!(contender, Contender::Kafring | Contender::Java);
    }
    !contender.is_floor() || workload.floor == Some(contender)
}

impl<'a> Bench<'a> {
    pub fn prepare(options: &'a Options, workloads: &[&Workload]) -> Self {
        let programs = (Contender::value_variants().iter().copied())
            .filter(|contender| options.clients.is_empty() || options.clients.contains(contender))
            .filter(|&contender| workloads.iter().any(|workload| takes_part(contender, workload)))
            .map(|contender| Program::build(contender, &options.settings));
        Bench { options, programs: programs.collect() }
    }

    pub fn measure(&self, workload: &'static Workload) -> Row {
        eprintln!("Measuring {}", workload.name);
        let files = Scratch::new();
        let mut sink = Sink::start(workload, &files);
        let arguments = job_arguments(workload, &sink.bootstrap_servers(), &files);
        let mut runs = Vec::new();
        for program in self.programs.iter().filter(|program| takes_part(program.contender, workload)) {
            let mut command = program.command();
            command.args(&arguments);
            let mut run = Run { contender: program.contender, driver: Some(Dialogue::spawn(command)), workload };
            // The first span holds the start-up, which may leave a steady pace with a backlog.
            run.span(&mut sink, 0.1, workload.rate);
            let warm_up = if workload.pace == Pace::Idle { 1.0 } else { program.contender.warm_up_seconds() };
            run.span(&mut sink, warm_up, WARM_UP_RATE);
            runs.push((run, Vec::new()));
        }
        for round in 0..self.options.rounds as usize {
            // Each round begins with another client.
            for turn in 0..runs.len() {
                let index = (round + turn) % runs.len();
                let (run, samples) = &mut runs[index];
                samples.extend(run.span(&mut sink, self.options.seconds, workload.rate));
            }
        }
        let entry =
            |(run, samples): (Run, _)| Entry { contender: run.contender, failed: run.driver.is_none(), samples };
        Row { workload, entries: runs.into_iter().map(entry).collect() }
    }
}

/// What `Job::from_arguments` and its likes in Go and Java read.
fn job_arguments(workload: &Workload, bootstrap: &str, files: &Scratch) -> Vec<String> {
    let Workload { partitions, threads, pace, codec, linger_ms, value_bytes, .. } = workload;
    let file = |name: &str, bytes: Vec<u8>| {
        fs::write(files.path.join(name), bytes).unwrap();
        format!("{name}={}", files.path.join(name).display())
    };
    let mut arguments = vec![
        format!("bootstrap={bootstrap}"),
        format!("topic={TOPIC}"),
        format!("partitions={partitions}"),
        format!("threads={threads}"),
        format!("pace={pace:?}"),
        format!("codec={codec}"),
        format!("linger={linger_ms}"),
        format!("size={value_bytes}"),
        file("values", payloads::values(workload.content, *value_bytes)),
    ];
    let ca = format!("ca={}", files.path.join(CERTIFICATE).display());
    arguments.extend((workload.destination == Destination::KafkaTls).then_some(ca));
    arguments.extend(workload.commit_ms.map(|millis| format!("commit={millis}")));
    arguments.extend(workload.keyed.then(|| file("keys", payloads::keys())));
    arguments.extend(
        workload.memory.iter().flat_map(|(batch, buffer)| [format!("batch={batch}"), format!("buffer={buffer}")]),
    );
    arguments
}

/// A client at work. Its driver is gone once it has failed.
struct Run {
    contender: Contender,
    driver: Option<Dialogue>,
    workload: &'static Workload,
}

impl Run {
    fn span(&mut self, sink: &mut Sink, seconds: f64, rate: u32) -> Option<Sample> {
        let driver = self.driver.as_mut()?;
        let (id, before) = (driver.process.id(), sink.received());
        // A shard that polls would take a core from the others' rounds, so it is stopped between its own.
        let polls = self.contender == Contender::Polling;
        if polls {
            driver.process.signal(Signal::CONT);
        }
        let (cpu_before, began) = (cpu_time(id), Instant::now());
        let Some(reply) = driver.ask(&format!("{:.0} {rate}", seconds * 1e3)) else {
            return self.fail("its driver ended");
        };
        let (elapsed, cpu, after) = (began.elapsed(), cpu_time(id) - cpu_before, sink.received());
        if polls {
            driver.process.signal(Signal::STOP);
        }

        let mut timings: Vec<u64> = reply.split(' ').map(|number| number.parse().unwrap()).collect();
        let (records, arrived) = (timings.swap_remove(0), after.records - before.records);
        timings.sort_unstable();
        // Kafka's offsets also count each commit's markers, and those of the span before may come late.
        let has_markers = self.workload.commit_ms.is_some() && self.workload.destination != Destination::Discard;
        let markers_max =
            if has_markers { (timings.len() as u64 + 1) * u64::from(self.workload.partitions) } else { 0 };
        if !(records..=records + markers_max).contains(&arrived) && self.contender != Contender::Codec {
            return self.fail(&format!("it counted {records} records, and the broker {arrived}"));
        }
        Some(Sample { records, bytes: after.bytes - before.bytes, elapsed, cpu, peak_kib: peak_kib(id), timings })
    }

    fn fail(&mut self, why: &str) -> Option<Sample> {
        eprintln!("{} failed: {why}", self.contender.name());
        self.driver = None;
        None
    }
}

/// The user and system time of all of a process's threads, those that have ended too.
fn cpu_time(process: Pid) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the local that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(process.as_raw_nonzero().get(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(read, "cannot read a driver's CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn peak_kib(process: Pid) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
