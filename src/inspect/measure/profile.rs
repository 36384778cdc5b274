//! Where a model's time goes.

use std::{fmt, sync::Arc};

use serde_json::json;

use super::Ceilings;
use crate::{
    Device, Executor, Result, Timing,
    engine::Counters,
    graph::{Attention, Graph, Keys, Op},
    inspect::{
        replay::kernel_name,
        subject::{Parts, Subject},
    },
};

/// All runs of one node, or of the same node in every layer.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NodeProfile {
    /// The node's label.
    pub label: String,
    /// The kernel that took most of its time.
    pub kernel: String,
    /// How often it ran.
    pub runs: usize,
    /// In all.
    pub seconds: f64,
    /// The multiplications and additions of its matmuls.
    pub flops: f64,
    /// The bytes that it had to read or write at least once.
    pub bytes: f64,
}

/// The time of every run of every node during some work.
#[derive(Debug)]
pub struct Profile {
    graph: Arc<Graph>,
    device: Device,
    timings: Vec<Timing>,
    /// Before and after.
    counters: [Counters; 2],
    /// What the device can do.
    pub ceilings: Ceilings,
}

impl Profile {
    /// Runs the model on `lines`, a step at a time. It stays in that slower mode.
    pub fn record(subject: &mut Subject, lines: &[String]) -> Result<Self> {
        let Parts { executor, counters: before, .. } = subject.parts();
        executor.take_timings();
        subject.run(lines)?;
        let Parts { device, executor, counters: after, .. } = subject.parts();
        Ok(Self::of(executor, device, [before, after], Ceilings::measure(device)?))
    }

    /// Of what an executor has timed.
    pub(super) fn of(executor: &mut Executor, device: &Device, counters: [Counters; 2], ceilings: Ceilings) -> Self {
        let (graph, timings) = (Arc::clone(executor.graph()), executor.take_timings());
        Self { graph, timings, counters, ceilings, device: device.clone() }
    }

    /// The arithmetic and memory traffic of one node over all of its runs.
    fn work(&self, op: &Op, runs: usize, rows: usize) -> [f64; 2] {
        let (runs, rows) = (runs as f64, rows as f64);
        let width = |role| op.tensor(role).map_or(0.0, |id| self.graph[id].columns as f64);
        let row_roles = ["x", "out", "q", "up", "branch", "stream", "cache", "scores", "attention", "summaries"];
        let mut bytes = 4.0 * rows * row_roles.map(width).iter().sum::<f64>();
        let mut flops = 0.0;
        match *op {
            Op::QkScores { attention, .. }
            | Op::WeightedSum { attention, .. }
            | Op::CrossAttention { attention, .. }
            | Op::Attend { attention, .. } => {
                let elements = self.pairs(attention) * (width("keys") + width("values"));
                flops = 2.0 * elements * (attention.heads / attention.key_heads) as f64;
                let distinct = if attention.keys == Keys::Own {
                    rows * (width("keys") + width("values"))
                } else {
                    elements / attention.sharing as f64
                };
                let cache = op.tensor("keys").or(op.tensor("values")).map(|id| &self.graph[id]);
                bytes +=
                    distinct * cache.map_or(0.0, |cache| self.device.bytes(cache) as f64 / cache.elements() as f64);
            }
            Op::ReduceLogits { .. } => bytes += 4.0 * rows * width("logits"),
            _ => {
                if let Some(weights) = op.tensor("x").and(op.tensor("weights")).map(|id| &self.graph[id]) {
                    flops = 2.0 * rows * weights.elements() as f64;
                    bytes += runs * weights.bytes() as f64 + 8.0 * rows * width("keys");
                }
            }
        }
        [flops, bytes]
    }

    /// Pairs of a row and a key in one layer.
    fn pairs(&self, attention: Attention) -> f64 {
        let [before, after] = self.counters.map(|counters| match attention.keys {
            Keys::Own => counters.encoder_keys,
            Keys::Causal if attention.sharing > 1 => counters.prompt_keys,
            Keys::Causal => counters.own_keys,
            Keys::Source => counters.source_keys,
        });
        (after - before) as f64
    }

    /// Slowest first. Unless `each_layer`, a node is added to its like in the other layers.
    pub fn nodes(&self, each_layer: bool) -> Vec<NodeProfile> {
        let mut timings = self.timings.clone();
        timings.sort_by_key(|timing| (timing.pass.0, timing.node, timing.rows));
        let mut profiles: Vec<NodeProfile> = Vec::new();
        for runs in timings.chunk_by(|a, b| (a.pass, a.node) == (b.pass, b.node)) {
            let node = &self.graph[runs[0].pass].nodes[runs[0].node];
            let parts =
                node.label.split('.').map(|part| if each_layer || part.parse::<u32>().is_err() { part } else { "*" });
            let label = parts.collect::<Vec<_>>().join(".");
            let index = profiles.iter().position(|profile| profile.label == label).unwrap_or_else(|| {
                let usual = runs.chunk_by(|a, b| a.rows.next_power_of_two() == b.rows.next_power_of_two());
                let usual = usual.max_by(|a, b| seconds(a).total_cmp(&seconds(b))).map_or(1, |runs| runs[0].rows);
                profiles.push(NodeProfile {
                    label,
                    kernel: kernel_name(&self.device, &self.graph, &node.op, usual),
                    ..NodeProfile::default()
                });
                profiles.len() - 1
            });
            let [flops, bytes] = self.work(&node.op, runs.len(), runs.iter().map(|run| run.rows).sum());
            let profile = &mut profiles[index];
            profile.runs += runs.len();
            profile.seconds += seconds(runs);
            profile.flops += flops;
            profile.bytes += bytes;
        }
        profiles.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        profiles
    }

    /// Every run, end to end, in the Trace Event format that Perfetto opens.
    pub fn trace(&self) -> String {
        let mut now = 0.0;
        let event = |timing: &Timing| {
            let (pass, start, duration) = (&self.graph[timing.pass], now, timing.seconds * 1e6);
            now += duration;
            let node = &pass.nodes[timing.node];
            let args =
                json!({ "rows": timing.rows, "kernel": kernel_name(&self.device, &self.graph, &node.op, timing.rows) });
            json!({ "name": node.label, "cat": pass.name, "ph": "X", "ts": start, "dur": duration, "pid": 1, "tid": 1, "args": args })
        };
        json!({ "traceEvents": self.timings.iter().map(event).collect::<Vec<_>>() }).to_string()
    }
}

fn seconds(timings: &[Timing]) -> f64 {
    timings.iter().map(|timing| timing.seconds).sum()
}

/// A table of [`Profile::nodes`]. The alternate form, `{:#}`, lists each layer.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Ceilings { flops: most_flops, bandwidth }, nodes) = (self.ceilings, self.nodes(f.alternate()));
        writeln!(
            f,
            "{}: measured ceilings {:.0} GFLOP/s, {:.1} GB/s, in f32. After each rate is its share of that.\n",
            self.device,
            most_flops / 1e9,
            bandwidth / 1e9
        )?;
        writeln!(
            f,
            "{:<26} {:<32} {:>6} {:>9} {:>6} {:>14} {:>14}",
            "node", "kernel", "runs", "ms", "time", "GFLOP/s", "GB/s"
        )?;
        let sum = |field: fn(&NodeProfile) -> f64| nodes.iter().map(field).sum();
        let (seconds, flops, bytes) = (sum(|node| node.seconds), sum(|node| node.flops), sum(|node| node.bytes));
        let total =
            NodeProfile { label: "all".into(), kernel: String::new(), runs: self.timings.len(), seconds, flops, bytes };
        for node in nodes.iter().chain([&total]).filter(|node| node.seconds > 0.0) {
            let NodeProfile { label, kernel, runs, .. } = node;
            write!(
                f,
                "{label:<26} {kernel:<32} {runs:>6} {:>9.2} {:>5.1}%",
                node.seconds * 1e3,
                100.0 * node.seconds / seconds
            )?;
            for (amount, ceiling) in [(node.flops, most_flops), (node.bytes, bandwidth)] {
                let rate = amount / node.seconds;
                write!(f, " {:>8.1} {:>4.0}%", rate / 1e9, 100.0 * rate / ceiling)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
