//! Runs one workload: starts the drivers, warms them up, and measures them in turn from outside.

use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::ValueEnum;
use rustix::process::{Pid, Signal};

use crate::contenders::Contender;
use crate::driver::Pace;
use crate::harness::process::{Dialogue, Scratch};
use crate::programs::Program;
use crate::results::{ClientResult, Metric, Setup, Spread, WorkloadResult};
use crate::sink::{CERTIFICATE, Sink, TOPIC, topic_of};
use crate::workloads::{Destination, Neighbour, Workload};
use crate::{Options, load, payloads, stock};

/// Steady workloads without a feature first warm up at this rate, since a low one would never get the JVM to compile.
const WARM_UP_RATE: u32 = 100_000;

/// One round of one client.
#[derive(Debug)]
struct Sample {
    records: u64,
    bytes: u64,
    elapsed: Duration,
    cpu: Duration,
    peak_kib: u64,
    refused: u64,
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
            Metric::Refused => self.refused as f64,
        }
    }
}

/// `samples` must not be empty.
fn spread(samples: &[Sample], metric: Metric) -> Spread {
    Spread::of(metric, samples.iter().map(|sample| sample.value(metric)))
}

/// The drivers that a run needs.
#[derive(Debug)]
pub struct Bench {
    programs: Vec<Program>,
    setup: Setup,
}

impl Bench {
    pub fn prepare(options: &Options, workloads: &[&Workload]) -> Self {
        let programs: Vec<Program> = (Contender::value_variants().iter().copied())
            .filter(|contender| options.clients.is_empty() || options.clients.contains(contender))
            .filter(|&contender| workloads.iter().flat_map(|workload| workload.contenders()).any(|it| it == contender))
            .map(|contender| Program::build(contender, &options.settings))
            .collect();
        let version = |program: &Program| Some(format!("{} {}", program.contender.name(), program.version.as_ref()?));
        let setup = Setup {
            machine: describe_machine(),
            congestion_control: fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap().trim().into(),
            versions: programs.iter().filter_map(version).collect(),
            rounds: options.rounds,
            seconds: options.seconds,
            settings: options.settings.clone(),
        };
        Bench { programs, setup }
    }

    pub fn measure(&self, workload: &'static Workload) -> WorkloadResult {
        eprintln!("Measuring {}", workload.name);
        let files = Scratch::new();
        let mut sink = Sink::start(workload, &files);
        if workload.loads_file {
            let clients = self.load_in_turn(workload, &mut sink, &files);
            return WorkloadResult { workload, setup: self.setup.clone(), clients };
        }
        let arguments = job_arguments(workload, &sink.bootstrap_servers(), &files);
        workload.stored_partitions.into_iter().for_each(|it| stock::write(workload, it, &sink.bootstrap_servers()));
        let mut clients = Vec::new();
        for program in self.programs.iter().filter(|program| workload.contenders().any(|it| it == program.contender)) {
            let mut command = program.command(workload);
            command.args(&arguments).arg(format!("topic={}", topic_of(workload, program.contender)));
            let mut client =
                RunningClient { contender: program.contender, driver: Some(Dialogue::spawn(command)), workload };
            // The first span includes the start-up, which can put a steady pace behind its schedule.
            client.span(&mut sink, 0.1, workload.rate);
            let warm_up = if workload.pace == Pace::Idle { 1.0 } else { program.contender.warm_up_seconds() };
            client.span(&mut sink, warm_up, if workload.feature.is_some() { workload.rate } else { WARM_UP_RATE });
            clients.push((client, Vec::new()));
        }
        for round in 0..self.setup.rounds as usize {
            // Each round begins with another client.
            for index in (0..clients.len()).cycle().skip(round).take(clients.len()) {
                let (client, samples) = &mut clients[index];
                samples.extend(client.span(&mut sink, self.setup.seconds, workload.rate));
            }
        }
        let clients = clients.iter().map(|(client, samples)| client.result(samples)).collect();
        WorkloadResult { workload, setup: self.setup.clone(), clients }
    }

    fn load_in_turn(&self, workload: &Workload, sink: &mut Sink, files: &Scratch) -> Vec<ClientResult> {
        let ((file, records), bootstrap) = (load::write_file(workload, files), sink.bootstrap_servers());
        let mut run = |contender: Contender| {
            let (before, cpu_before, began) =
                (sink.received(TOPIC), load::cpu_time_of_ended_children(), Instant::now());
            let status = load::command(contender, &bootstrap, &file, &self.setup.settings).status().unwrap();
            let (elapsed, cpu) = (began.elapsed(), load::cpu_time_of_ended_children() - cpu_before);
            let arrived = sink.received(TOPIC).records - before.records;
            if !status.success() || arrived != records {
                eprintln!("{} failed: {status}, and {arrived} of {records} records arrived", contender.name());
                return None;
            }
            Some(Sample { records, bytes: 0, elapsed, cpu, peak_kib: 0, refused: 0, timings: Vec::new() })
        };
        let is_chosen = |contender: &Contender| self.programs.iter().any(|program| program.contender == *contender);
        // The first run of each only warms up.
        let warmed_up = |contender| (contender, run(contender).map(|_| Vec::new()));
        let mut clients: Vec<_> = workload.contenders().filter(is_chosen).map(warmed_up).collect();
        for round in 0..self.setup.rounds as usize {
            for index in (0..clients.len()).cycle().skip(round).take(clients.len()) {
                let (contender, samples) = &mut clients[index];
                match samples.as_mut().zip(run(*contender)) {
                    Some((samples, sample)) => samples.push(sample),
                    None => *samples = None,
                }
            }
        }
        let result = |(contender, samples): (_, Option<Vec<_>>)| {
            let metrics = workload.metrics().iter().filter_map(|&it| Some((it, spread(samples.as_ref()?, it))));
            ClientResult { contender, metrics: metrics.collect() }
        };
        clients.into_iter().map(result).collect()
    }
}

fn describe_machine() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap();
    let field = |name: &str| cpuinfo.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("\t: "));
    // A virtual machine may give several generations the same name.
    let generation = field("cpu family").zip(field("model\t"));
    let generation = generation.map(|(family, model)| format!(" (family {family}, model {model})")).unwrap_or_default();
    let name = field("model name").unwrap_or("an unnamed CPU");
    let (cores, kernel) = (thread::available_parallelism().unwrap(), rustix::system::uname());
    format!("{cores} cores of {name}{generation}, Linux {}", kernel.release().to_string_lossy())
}

/// What `Job::from_arguments` and the C, Go and Java drivers read.
fn job_arguments(workload: &Workload, bootstrap: &str, files: &Scratch) -> Vec<String> {
    let Workload { partitions, threads, pace, codec, linger_ms, value_bytes, .. } = workload;
    let file = |name: &str, bytes: Vec<u8>| {
        fs::write(files.path.join(name), bytes).unwrap();
        format!("{name}={}", files.path.join(name).display())
    };
    let mut arguments = vec![
        format!("bootstrap={bootstrap}"),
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
    // Room for a batch of each partition.
    arguments.extend((workload.destination == Destination::LongLink).then(|| format!("request={}", 4 << 20)));
    arguments.extend((!workload.is_idempotent).then(|| "unordered_in_flight=100".to_owned()));
    arguments.extend(workload.serializes.then(|| "serializes=true".to_owned()));
    arguments.extend(workload.feature.map(|feature| format!("feature={feature:?}")));
    if let Some(Neighbour { content, value_bytes, has_zstd, .. }) = workload.neighbour {
        arguments.extend(has_zstd.then(|| "neighbour_zstd=true".to_owned()));
        arguments.push(format!("neighbour_size={value_bytes}"));
        arguments.push(file("neighbour_values", payloads::values(content, value_bytes)));
    }
    if let Some(partitions) = workload.stored_partitions {
        arguments.extend([format!("stored_topic={}", stock::TOPIC), format!("stored_partitions={partitions}")]);
        arguments.push(format!("stored_records={}", stock::records(workload)));
    }
    arguments.extend(workload.keyed.then(|| file("keys", payloads::keys())));
    arguments.extend(
        workload.memory.iter().flat_map(|(batch, buffer)| [format!("batch={batch}"), format!("buffer={buffer}")]),
    );
    arguments
}

struct RunningClient {
    contender: Contender,
    /// `None` once the client has failed.
    driver: Option<Dialogue>,
    workload: &'static Workload,
}

impl RunningClient {
    fn result(&self, samples: &[Sample]) -> ClientResult {
        // A floor is no client, so its bytes and memory would mean nothing.
        let applies = |metric: &Metric| !self.contender.is_floor() || !matches!(metric, Metric::Wire | Metric::Memory);
        let metrics = self.workload.metrics().iter().copied().filter(|metric| self.driver.is_some() && applies(metric));
        ClientResult { contender: self.contender, metrics: metrics.map(|it| (it, spread(samples, it))).collect() }
    }

    /// Has the driver send for `seconds`, and checks its count of records against the broker's.
    fn span(&mut self, sink: &mut Sink, seconds: f64, rate: u32) -> Option<Sample> {
        let driver = self.driver.as_mut()?;
        let topic = topic_of(self.workload, self.contender);
        let (id, before) = (driver.process.id(), sink.received(&topic));
        // A shard that polls would take a core from the others' rounds, so it is stopped between its own.
        let polls = self.contender == Contender::Polling;
        if polls {
            driver.process.signal(Signal::CONT);
        }
        let (cpu_before, began) = (cpu_time(id), Instant::now());
        let Some(reply) = driver.ask(&format!("{:.0} {rate}", seconds * 1e3)) else {
            return self.fail("its driver ended");
        };
        let (elapsed, cpu, after) = (began.elapsed(), cpu_time(id) - cpu_before, sink.received(&topic));
        if polls {
            driver.process.signal(Signal::STOP);
        }

        let (reply, refused) =
            reply.split_once(';').map_or((&*reply, 0), |(rest, count)| (rest, count.parse().unwrap()));
        let mut timings: Vec<u64> = reply.split(' ').map(|number| number.parse().unwrap()).collect();
        let (records, arrived) = (timings.swap_remove(0), after.records - before.records);
        timings.sort_unstable();
        // Kafka's offsets also count each commit's markers, and those of the span before may come late.
        let has_markers = self.workload.commit_ms.is_some() && self.workload.destination != Destination::Discard;
        let markers_max =
            if has_markers { (timings.len() as u64 + 1) * u64::from(self.workload.partitions) } else { 0 };
        let only_reads = self.workload.pace == Pace::Read && self.workload.commit_ms.is_none();
        if !(records..=records + markers_max).contains(&arrived) && self.contender.sends() && !only_reads {
            return self.fail(&format!("it counted {records} records, and the broker {arrived}"));
        }
        Some(Sample {
            records,
            bytes: after.bytes - before.bytes,
            elapsed,
            cpu,
            peak_kib: peak_kib(id),
            refused,
            timings,
        })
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
