//! Timing, and the table that it goes into.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Table {
    quick: bool,
}

#[expect(clippy::print_stdout, reason = "the table is the benchmark's output")]
impl Table {
    pub fn start(quick: bool) -> Self {
        println!(
            "| Work | Size | dorkos | Peer | Peer's figure | Ratio |\n|---|--:|--:|---|--:|--:|"
        );
        Self { quick }
    }

    /// How often to run rulesync, which takes about 20 s at 2,000 skills.
    pub fn rulesync_runs(&self, skills: usize) -> usize {
        if skills < 2000 { 3 } else { usize::from(!self.quick) }
    }

    pub fn row(&self, work: &str, size: usize, unit: &str, ours: f64, peer: Option<(&str, f64)>) {
        let peer = peer.map_or("| |".into(), |(name, theirs)| {
            format!("{name} | {theirs:.1} {unit} | {:.1}x", theirs / ours)
        });
        let digits = if ours < 1.0 { 2 } else { 1 };
        println!("| {work} | {size} | {ours:.digits$} {unit} | {peer} |");
    }
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied()
}

/// Milliseconds that `work` takes.
pub fn time(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// Milliseconds from starting the command to its successful end.
pub fn time_command(mut command: Command) -> f64 {
    time(|| {
        assert!(
            command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(),
            "{command:?} failed"
        )
    })
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting");
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// A background process, which ends when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn resident_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_ms(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        let counters = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()
        });
        counters.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
    }

    /// Returns once it has used next to no CPU for a moment.
    pub fn wait_until_idle(&self, moment: Duration) {
        wait_until(|| {
            let before = self.cpu_ms();
            std::thread::sleep(moment);
            self.cpu_ms() - before < 2.0
        });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
