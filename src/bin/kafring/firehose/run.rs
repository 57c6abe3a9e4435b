//! One run: a producer from start to close, and the check of what it wrote.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kafring::Builder;

use super::latency::Samples;
use super::monitor::{History, Monitor};
use super::pace::{sample_stride, shortest_sleep};
use super::phase::{Measurement, Phase};
use super::plan::{Plan, SendersOn};
use super::sender::Workload;
use super::stop::Stop;
use super::summary::{Commits, Setup, Summary};
use super::text;
use super::transactions::Transactions;
use super::verify::{FailedRecords, Patience, Verifier};
use crate::failures::Failures;
use crate::output::note;
use crate::settings::in_effect;

pub struct Run {
    pub summary: Summary,
    /// With the warm-up, and without.
    pub whole: Measurement,
    pub measured: Measurement,
    pub history: History,
    failures: Arc<Failures>,
    transaction_error: Option<kafring::Error>,
    /// The figures are still worth printing if the log cannot be read back.
    verify_error: Option<anyhow::Error>,
}

impl Run {
    pub fn execute(
        plan: &Arc<Plan>,
        builder: Builder,
        shards: usize,
        is_embedded: bool,
        stop: &Arc<Stop>,
    ) -> Result<Self> {
        let brokers = in_effect(&builder, "bootstrap.servers").unwrap_or_default();
        let linger_ms: f64 = in_effect(&builder, "linger.ms").unwrap_or_default().parse()?;
        let memory_resident = in_effect(&builder, "buffer.memory.resident").unwrap_or_default().parse()?;
        let patience = Patience::new(&builder)?;
        let placement = plan.placement(shards);
        let failures = Arc::new(Failures::default());
        let failed_records = plan.verifies.then(|| FailedRecords::new(plan.records));
        let (causes, numbers) = (failures.clone(), failed_records.clone());
        let builder = builder.shards(shards).cores(placement.shard_cores.iter().copied()).on_delivery(move |report| {
            causes.add_if_failed(report);
            numbers.iter().for_each(|numbers| numbers.add_if_failed(report));
        });
        let producer = builder.build()?;
        stop.set_producer(Some(producer.clone()));
        let topic =
            producer.topic(&plan.topic).wait().with_context(|| format!("cannot open the topic {:?}", plan.topic))?;
        let verifier = plan.verifies.then(|| Verifier::new(&brokers, &plan.topic, stop)).transpose()?;
        let partitions = topic.partition_count();
        if (partitions as usize) < shards {
            note(format_args!("The topic has {partitions} partitions, so some of the {shards} shards will be idle."));
        }

        let begin = |duration| Transactions::begin(&producer, duration, stop.clone());
        let workload = Arc::new(Workload {
            plan: plan.clone(),
            topic,
            transactions: plan.transaction_duration.map(begin).transpose()?,
            senders: plan.senders.unwrap_or(shards),
            sample_stride: sample_stride(plan.records - plan.warmup_records, plan.records_per_second),
            sleep_min: shortest_sleep(Duration::from_secs_f64(linger_ms / 1e3)),
            run_id: verifier.as_ref().map(|verifier| verifier.run_id),
            samples: Samples::default(),
            failures: failures.clone(),
            stop: stop.clone(),
        });
        let phase = Phase { placement: &placement, producer: &producer, workload: &workload };
        let mut monitor = Monitor::new(plan);
        let (mut measured, mut sent, mut whole) = (Measurement::new(), Vec::new(), Measurement::new());
        for numbers in [0..plan.warmup_records, plan.warmup_records..plan.records] {
            if !numbers.is_empty() && !stop.is_due() {
                (measured, sent) = phase.measure(numbers, &mut monitor)?;
                whole.add(&measured);
            }
        }
        let history = monitor.finish();
        workload.transactions.iter().for_each(Transactions::end);
        // Every record has had its outcome, so there is nothing to wait for or to report.
        let _ = producer.close(Duration::from_secs(5)).wait();
        stop.set_producer(None);
        match plan.records.saturating_sub(whole.records + failures.count()) {
            0 => {}
            unsent => failures.add(unsent, "not sent", "not sent, since the run was stopped"),
        }

        let sender_threads = if plan.senders_on == SendersOn::Threads { workload.senders } else { 0 };
        let setup = Setup {
            brokers,
            embedded_broker: is_embedded,
            topic: plan.topic.clone(),
            partitions,
            io_driver: if producer.io_driver() == kafring::IoDriver::IoUring { "io_uring" } else { "epoll" },
            shards,
            shard_cores: placement.shard_cores.clone(),
            senders: workload.senders,
            senders_on: plan.senders_on,
            sender_cores: placement.sender_cores.iter().copied().take(sender_threads).collect(),
            api: plan.api,
            memory_resident,
            target_records_per_second: plan.records_per_second,
            warmup_records: plan.warmup_records,
        };
        let mut summary =
            Summary::new(plan, setup, whole.records, &measured, workload.sample_stride, &producer.metrics().total());

        summary.transactions = workload.transactions.as_ref().map(|it| Commits::new(&it.commit_latency()));
        let transaction_error = workload.transactions.as_ref().and_then(Transactions::failure).cloned();

        let findings = verifier.zip(failed_records).map(|(verifier, failed)| {
            note("Reading the run back.");
            verifier.check(sent.iter().map(|sender| sender.next_number).collect(), &failed, patience, stop)
        });
        let mut verify_error = None;
        summary.verify = findings.and_then(|findings| findings.map_err(|error| verify_error = Some(error)).ok());
        Ok(Self { summary, whole, measured, history, failures, transaction_error, verify_error })
    }

    /// Fails unless every record was delivered and committed, and `--verify` found nothing wrong.
    pub fn check(&self) -> Result<()> {
        let Summary { records, failed, verify, .. } = self.summary;
        if let Some(error) = &self.transaction_error {
            bail!("{error}");
        }
        ensure!(failed == 0, "{}", self.failures.describe(records));
        if let Some(error) = &self.verify_error {
            bail!("{error:#}");
        }
        match verify {
            Some(findings) if !findings.is_clean() => bail!("--verify {}", text::of_findings(&findings)),
            _ => Ok(()),
        }
    }
}
