//! A program's buffers, streams and events on a GPU, and its steps as driver calls.

use super::contents;
use super::program::{Kind, Op, Program};
use crate::gpu::{Gpu, Result, Stream};
use crate::measure::{self, HostBuffer, Trace, random};
use bytemuck::{cast_slice, cast_slice_mut};
use cudarc::driver::result::{self, stream::StreamKind};
use cudarc::driver::{
    CudaEvent, CudaFunction, CudaSlice, DevicePtr, LaunchConfig, PushKernelArg, sys,
};
use cudarc::nvrtc::Ptx;
use inflight_report::recording::Timeline;
use std::ops::Range;
use std::time::{Duration, Instant};

const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

pub struct LabKernel(CudaFunction);

impl LabKernel {
    pub fn load(gpu: &Gpu) -> Result<Self> {
        let module =
            gpu.context.load_module(Ptx::from_src(include_str!("kernel.ptx")))?;
        Ok(Self(module.load_function("touch")?))
    }
}

enum Memory {
    Host(HostBuffer),
    Device(CudaSlice<f32>),
}

pub struct Rig<'a> {
    gpu: &'a Gpu,
    kernel: &'a LabKernel,
    program: &'a Program,
    buffers: Vec<Memory>,
    streams: Vec<Stream>,
    /// cudarc makes only non-blocking streams, so these are ours to destroy.
    blocking_streams: Vec<sys::CUstream>,
    events: Vec<CudaEvent>,
    /// The buffers of every kernel, and where in that table each step's begin.
    table: CudaSlice<u64>,
    entries: Vec<usize>,
    /// What each `read` of the last run saw.
    seen: Vec<u64>,
}

impl<'a> Rig<'a> {
    /// Fills every buffer with random bytes.
    pub fn new(
        gpu: &'a Gpu,
        kernel: &'a LabKernel,
        program: &'a Program,
    ) -> Result<Self> {
        let mut buffers = Vec::new();
        for buffer in &program.buffers {
            let data = random(buffer.bytes.div_ceil(4));
            buffers.push(match buffer.kind {
                Kind::Pageable => {
                    Memory::Host(gpu.host_buffer(measure::Memory::Pageable, &data)?)
                }
                Kind::Pinned => Memory::Host(gpu.pinned(&data)?),
                Kind::Device => Memory::Device(gpu.device_buffer(&data)?),
            });
        }
        // Never empty, because an empty allocation has no address.
        let (mut table, mut entries) = (vec![0], Vec::new());
        for step in &program.steps {
            entries.push(table.len());
            let Op::Kernel { reads, writes, .. } = &step.op else { continue };
            for &buffer in reads.iter().chain(writes) {
                table.extend([
                    address(&buffers[buffer]),
                    program.buffers[buffer].bytes as u64,
                ]);
            }
        }
        let events = (0..program.events).map(|_| gpu.context.new_event(None));
        let mut rig = Self {
            gpu,
            kernel,
            program,
            buffers,
            streams: vec![gpu.context.default_stream()],
            blocking_streams: Vec::new(),
            events: events.collect::<Result<_, _>>()?,
            table: gpu.stream.clone_htod(&table)?,
            entries,
            seen: Vec::new(),
        };
        for queue in &program.streams[1..] {
            if queue.blocking {
                let raw = *rig
                    .blocking_streams
                    .push_mut(result::stream::create(StreamKind::Default)?);
                // SAFETY: it belongs to this context, and `drop` destroys it after its wrapper.
                rig.streams.push(unsafe { gpu.context.wrap_borrowed_stream(raw) });
            } else {
                rig.streams.push(gpu.context.new_stream()?);
            }
        }
        gpu.context.synchronize()?;
        Ok(rig)
    }

    /// Runs the program, and returns how long it took until all of its work had ended.
    pub fn run(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.issue_each(0..self.program.steps.len())?;
        self.gpu.context.synchronize()?;
        Ok(start.elapsed())
    }

    pub(super) fn stream(&self, index: usize) -> &Stream {
        &self.streams[index]
    }

    pub(super) fn issue_each(&mut self, mut steps: Range<usize>) -> Result {
        self.seen.clear();
        steps.try_for_each(|step| self.issue(step))
    }

    /// Runs the program, and counts the buffers and reads that differ from what it says.
    pub fn count_wrong(&mut self) -> Result<usize> {
        let all = 0..self.buffers.len();
        let mut expected = all
            .clone()
            .map(|buffer| self.snapshot(buffer))
            .collect::<Result<Vec<_>>>()?;
        let reads = contents::play(self.program, &mut expected);
        self.run()?;
        let mut wrong = reads.iter().zip(&self.seen).filter(|(a, b)| a != b).count();
        for buffer in all {
            wrong += usize::from(self.snapshot(buffer)? != expected[buffer]);
        }
        Ok(wrong)
    }

    pub fn trace(&mut self) -> Result<Timeline> {
        let (program, streams) = (self.program, self.streams.clone());
        let working = program.working_streams();
        let names: Vec<String> =
            working.iter().map(|&stream| program.lane(stream)).collect();
        let lanes: Vec<(&str, &Stream)> = names
            .iter()
            .zip(working)
            .map(|(name, stream)| (&**name, &streams[stream]))
            .collect();
        self.seen.clear();
        let mut trace = Trace::start(self.gpu, &lanes)?;
        for (index, step) in program.steps.iter().enumerate() {
            let stream = step.op.works_on().map(|stream| &*streams[stream]);
            trace.call(program.role(&step.op), stream, &step.text, || {
                self.issue(index)
            })?;
        }
        trace.finish()
    }

    fn snapshot(&self, buffer: usize) -> Result<Vec<u8>> {
        let bytes = |values: &[f32]| {
            cast_slice(values)[..self.program.buffers[buffer].bytes].to_vec()
        };
        Ok(match &self.buffers[buffer] {
            Memory::Host(host) => bytes(host),
            Memory::Device(device) => bytes(&self.gpu.read(device)?),
        })
    }

    /// A program with a race makes this a data race, within buffers that the rig owns.
    fn host(&mut self, buffer: usize) -> Option<&mut [u8]> {
        let Memory::Host(host) = &mut self.buffers[buffer] else { return None };
        Some(&mut cast_slice_mut(host)[..self.program.buffers[buffer].bytes])
    }

    fn issue(&mut self, step: usize) -> Result {
        match self.program.steps[step].op {
            Op::Write { buffer } => self
                .host(buffer)
                .into_iter()
                .for_each(|host| contents::write(host, step)),
            Op::Read { buffer } => {
                let sum = self.host(buffer).map(|host| contents::checksum(host));
                self.seen.extend(sum);
            }
            // A pool takes no time, and the rig's has nobody to hand the buffer to.
            Op::Free { .. } => {}
            Op::Cpu { ns } => {
                let start = Instant::now();
                while start.elapsed() < Duration::from_nanos(ns) {}
            }
            Op::Copy { to, from, stream } => self.copy(to, from, stream)?,
            Op::Kernel { ns, ref reads, ref writes, stream } => {
                let stream = &self.streams[stream];
                let table =
                    self.table.device_ptr(stream).0 + 8 * self.entries[step] as u64;
                let [reads, writes, seed] =
                    [reads.len(), writes.len(), step].map(|count| count as u64);
                let mut launch = stream.launch_builder(&self.kernel.0);
                launch.arg(&ns).arg(&table).arg(&reads).arg(&writes).arg(&seed);
                // SAFETY: the arguments match `touch`'s. Its entries in the table are device
                // buffers of a byte or more, which `drop` keeps until the GPU is idle.
                unsafe { launch.launch(ONE_THREAD) }?;
            }
            Op::Record { event, stream } => {
                self.events[event].record(&self.streams[stream])?
            }
            Op::Wait { event, stream } => {
                self.streams[stream].wait(&self.events[event])?
            }
            Op::SyncEvent { event } => self.events[event].synchronize()?,
            Op::SyncStream { stream } => self.streams[stream].synchronize()?,
            Op::SyncAll => self.gpu.context.synchronize()?,
        }
        Ok(())
    }

    fn copy(&mut self, to: usize, from: usize, stream: usize) -> Result {
        let (stream, bytes) =
            (self.streams[stream].cu_stream(), self.program.buffers[to].bytes);
        let [target, source] = [to, from].map(|end| address(&self.buffers[end]));
        // SAFETY: `Program::check` saw that both ends have `bytes` and that one is on the
        // device, and `drop` keeps them until the GPU is idle.
        unsafe {
            if let Some(host) = self.host(to) {
                result::memcpy_dtoh_async(host, source, stream)?;
            } else if let Some(host) = self.host(from) {
                result::memcpy_htod_async(target, host, stream)?;
            } else {
                result::memcpy_dtod_async(target, source, bytes, stream)?;
            }
        }
        Ok(())
    }
}

/// Null for a host buffer.
fn address(memory: &Memory) -> sys::CUdeviceptr {
    match memory {
        Memory::Host(_) => 0,
        Memory::Device(device) => device.device_ptr(device.stream()).0,
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        let context = &self.gpu.context;
        // An error in mid-program can leave work in flight.
        context.record_err(context.synchronize());
        self.streams.clear();
        for stream in self.blocking_streams.drain(..) {
            // SAFETY: it was created in `new`, and its wrapper is gone.
            context.record_err(unsafe { result::stream::destroy(stream) });
        }
    }
}
