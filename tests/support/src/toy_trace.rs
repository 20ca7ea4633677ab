//! Writes what a profiler would for an imaginary loop. The times are invented, to test reading
//! and replaying, and say nothing of any GPU.

use std::io::Write;

#[derive(Clone)]
pub struct Loop {
    pub steps: usize,
    pub kernels: usize,
    pub kernel_us: f64,
    /// The ids of the findings that it should get.
    pub faults: Vec<&'static str>,
    pub device: u32,
    /// Whether a step uploads the next one's batch, and not its own.
    pub prefetches: bool,
}

impl Loop {
    pub fn with(faults: &[&'static str]) -> Self {
        Self {
            steps: 5,
            kernels: 100,
            kernel_us: 200.0,
            faults: faults.into(),
            device: 0,
            prefetches: false,
        }
    }

    pub fn json(&self) -> String {
        let mut json = Vec::new();
        self.write(&mut json);
        String::from_utf8(json).unwrap()
    }

    /// Returns the length of the last step.
    pub fn write(&self, out: &mut dyn Write) -> f64 {
        let gpus = r#"[{"id": 0, "name": "Toy GPU"}]"#;
        writeln!(out, r#"{{"deviceProperties": {gpus}, "traceEvents": ["#).unwrap();
        let (device, start) = (self.device, 1.7e15);
        let mut run = Run {
            out,
            device,
            host: start,
            free: [start; 2],
            calls: u64::from(device) << 32,
        };
        let (mut end, mut length) = (start, 0.0);
        for step in 0..self.steps {
            run.scope("user_annotation", &format!("ProfilerStep#{step}"), |run| {
                self.step(run, step)
            });
            let now = run.host.max(run.free[MAIN]);
            (end, length) = (now, now - end);
        }
        writeln!(run.out, r#"{{"ph": "i", "name": "Record Window End"}}]}}"#).unwrap();
        length
    }

    fn step(&self, run: &mut Run, step: usize) {
        let has = |fault| self.faults.contains(&fault);
        let loading = if has("slow_loader") { 50e3 } else { 50.0 };
        run.scope("user_annotation", "enumerate(DataLoader)#__next__", |run| {
            run.host += loading
        });
        for (fault, cat, name, us) in [
            ("host_work", "python_function", "train.py(3): get_batch", 50e3),
            ("allocator", "cuda_runtime", "cudaMalloc", 50e3),
            (
                "start_up",
                "python_function",
                "torch/_dynamo/convert_frame.py(1): _compile",
                50e3,
            ),
            (
                "rare_checkpoint",
                "python_function",
                "torch/serialization.py(9): save",
                200e3,
            ),
        ] {
            if has(fault) && (fault != "rare_checkpoint" || step.is_multiple_of(5)) {
                run.scope(cat, name, |run| run.host += us);
            }
        }
        if has("model_loaded") && step == 0 {
            run.copy(MAIN, "HtoD (Pageable -> Device)", 8_000_000_000, true);
        }
        if has("pinning_in_step") {
            run.scope("cpu_op", "aten::pin_memory", |run| run.host += 40e3);
        }
        let last_upload = run.free[SIDE];
        run.scope("python_function", "train.py(12): upload", |run| {
            run.scope("python_function", "torch/_tensor.py(9): to", |run| {
                run.scope("cpu_op", "aten::to", |run| match has("pageable_upload") {
                    true => {
                        run.copy(MAIN, "HtoD (Pageable -> Device)", 100_000_000, true)
                    }
                    false => {
                        let stream =
                            if has("copy_not_overlapped") { MAIN } else { SIDE };
                        run.copy(stream, "HtoD (Pinned -> Device)", 100_000_000, false)
                    }
                })
            })
        });
        run.free[MAIN] = run.free[MAIN].max(if self.prefetches {
            last_upload
        } else {
            run.free[SIDE]
        });
        if has("two_waits") {
            run.wait_for_the_device();
            run.host += 900.0;
        }
        for _ in 0..if has("many_small_copies") { 600 } else { 0 } {
            run.host += 5.0;
            run.copy(MAIN, "HtoD (Pageable -> Device)", 4000, true);
        }
        for _ in 0..self.kernels {
            run.scope("cpu_op", "aten::mm", |run| {
                run.host += 20.0;
                run.queue(
                    MAIN,
                    "cudaLaunchKernel",
                    ("kernel", "multiply"),
                    (self.kernel_us, 0),
                    false,
                );
            });
        }
        if has("exposed_communication") {
            run.queue(
                MAIN,
                "cudaLaunchKernel",
                ("kernel", "ncclDevKernel_AllReduce"),
                (40e3, 0),
                false,
            );
        }
        if has("two_waits") {
            run.copy(MAIN, "DtoH (Device -> Pinned)", 1_000_000, false);
        }
        if has("needless_sync") || has("two_waits") {
            run.wait_for_the_device();
        }
        if has("pageable_download") {
            run.copy(MAIN, "DtoH (Device -> Pageable)", 100_000_000, true);
        }
        if has("scalar_readbacks") {
            run.scope("cpu_op", "aten::item", |run| {
                run.copy(MAIN, "DtoH (Device -> Pinned)", 4, true)
            });
        }
        run.host += 6e3;
    }
}

const MAIN: usize = 0;
const SIDE: usize = 1;

struct Run<'a> {
    out: &'a mut dyn Write,
    device: u32,
    host: f64,
    /// When each stream will have ended its work.
    free: [f64; 2],
    calls: u64,
}

impl Run<'_> {
    fn event(&mut self, (cat, name): (&str, &str), (ts, end): (f64, f64), args: &str) {
        let (thread, dur) = (100 + self.device, end - ts);
        writeln!(
            self.out,
            r#"{{"ph": "X", "cat": "{cat}", "name": "{name}", "pid": 99, "tid": {thread}, "ts": {ts}, "dur": {dur}, "args": {{{args}}}}},"#
        )
        .unwrap();
    }

    fn scope(&mut self, cat: &str, name: &str, inside: impl FnOnce(&mut Self)) {
        let start = self.host;
        self.host += 1.0;
        inside(self);
        self.host += 1.0;
        self.event((cat, name), (start, self.host), "");
    }

    fn wait_for_the_device(&mut self) {
        self.scope("cuda_runtime", "cudaDeviceSynchronize", |run| {
            run.host = run.host.max(run.free[MAIN])
        });
    }

    fn queue(
        &mut self,
        stream: usize,
        call: &str,
        work: (&str, &str),
        (us, bytes): (f64, u64),
        blocks: bool,
    ) {
        let (called, start) =
            (self.host, (self.host + 8.0).max(self.free[stream] + 1.0));
        (self.free[stream], self.calls) = (start + us, self.calls + 1);
        self.host = if blocks { start + us } else { called + 5.0 };
        let (id, device) = (format!(r#""correlation": {}"#, self.calls), self.device);
        self.event(("cuda_runtime", call), (called, self.host), &id);
        let args = format!(
            r#""device": {device}, "stream": {stream}, "bytes": {bytes}, {id}"#
        );
        self.event(work, (start, start + us), &args);
    }

    fn copy(&mut self, stream: usize, kind: &str, bytes: u64, waits: bool) {
        let pageable = kind.contains("Pageable");
        let us = 2.0 + bytes as f64 / if pageable { 8e3 } else { 25e3 };
        let work = ("gpu_memcpy", &*format!("Memcpy {kind}"));
        self.queue(stream, "cudaMemcpyAsync", work, (us, bytes), pageable);
        if waits {
            let called = self.host + 1.0;
            self.host = called.max(self.free[stream]) + 3.0;
            self.event(
                ("cuda_runtime", "cudaStreamSynchronize"),
                (called, self.host),
                "",
            );
        }
    }
}
