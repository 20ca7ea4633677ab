//! How does each of the library's calls compare with plain cudarc, with tracking on?

#[path = "copies.rs"]
mod copies;
#[path = "../shared/kernels.rs"]
mod kernels;
#[path = "loops.rs"]
mod loops;

use cudarc::driver::CudaContext;
use inflight::transfer::{PinnedPool, Stager};
use inflight_harness::gpu::affinity;
use inflight_harness::measure::prelude::*;
use std::task::{Context, Poll, Waker};

inflight_harness::experiment!(library_costs, OnGpu(measure));

/// One size, on one number of cores.
struct Rig<'a> {
    /// Its context has cudarc's event tracking on, as a new one does.
    gpu: &'a Gpu,
    figure: String,
    data: &'a [f32],
    stager: &'a Stager,
    pool: PinnedPool,
}

/// What a call may add to a small copy, in nanoseconds.
const ALLOWANCE: f64 = 30_000.0;

/// A call's time over the plain way's, and what it adds as a share of the allowance.
type Cost = (Estimate, Estimate);

impl Rig<'_> {
    /// Its first arm must be the plain way.
    fn ways<'a, S>(&self, job: &str) -> Comparison<'a, S> {
        let mut ways = Comparison::new(&format!("{job}_{}", self.figure), job);
        ways.undrawn().rehearsed(true).rounds(41, Duration::from_millis(150));
        ways
    }

    fn time<S>(
        &self,
        run: &mut Run,
        ways: Comparison<S>,
        state: &mut S,
    ) -> Result<Vec<Cost>> {
        let times = run.time(ways, state)?;
        let plain = times.nth(0);
        let costs = times.iter().skip(1).map(|ours| {
            let (_, call) = ours.name.split_once('/').unwrap_or_default();
            let (name, ratio) = (format!("{}/{call}", self.figure), ours.over(plain));
            run.value(&name, &ours.label, ours.role, ratio.median, Unit::Ratio);
            let rounds = ours.samples_ns.iter().zip(&plain.samples_ns);
            let added = rounds.map(|(ours, plain)| *ours as f64 - *plain as f64);
            (ratio, Estimate::of(added.map(|ns| ns / ALLOWANCE)))
        });
        Ok(costs.collect())
    }
}

/// An executor that has nothing else to do.
fn block_on<T>(future: impl IntoFuture<Output = T>) -> T {
    let mut future = std::pin::pin!(future.into_future());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

fn measure(run: &mut Run, gpu: &Gpu) -> Result {
    let need = Need::each(F32).pageable(6).pinned(16).device(20);
    let need = need.plus_pinned_bytes(Stager::MAX_PINNED_BYTES);
    let largest = run.fit("floats", run.pick(11_250_000, 600_000), need)?;
    run.workload(format!("3 KB, 700 KB and {} MB of f32", largest * F32 / 1_000_000));
    let context = CudaContext::new(gpu.context.ordinal())?;
    kernels::load(&context)?;
    let (gpu, data) =
        (&Gpu { stream: context.new_stream()?, context }, random(largest));

    let (mut ratios, mut additions) = (Vec::new(), Vec::new());
    for (cores, ending, words) in [(None, "", ""), (Some(2), "_on_2", ", on two cores")]
    {
        let Some(_limit) = affinity::limit(cores) else { continue };
        let stager = &Stager::new(&gpu.context)?;
        for (size, len) in [("small", 750), ("medium", 175_000), ("large", largest)] {
            let (figure, data) = (format!("{size}{ending}"), &data[..len.min(largest)]);
            let title = format!("Time over plain cudarc's, for a {size} input{words}");
            run.figure(&figure, &title, FigureKind::Values);
            let pool = PinnedPool::new(&gpu.context, 3 * size_of_val(data).max(MIB));
            let rig = Rig { gpu, figure, data, stager, pool };
            for job in [
                copies::pinning,
                copies::uploading,
                copies::allocating,
                copies::downloading,
                copies::uploading_pieces,
                copies::downloading_pieces,
                loops::answering,
                loops::feeding,
            ] {
                for (ratio, added) in job(run, &rig)? {
                    ratios.extend((size == "large").then_some(ratio));
                    additions.extend((size == "small").then_some(added));
                }
            }
        }
    }
    let worst = |all: Vec<Estimate>| {
        all.into_iter()
            .max_by(|a, b| a.median.total_cmp(&b.median))
            .expect("there are calls")
    };
    let (ratio, added) = (worst(ratios), worst(additions));
    run.value("worst_large", "The worst call", Host, ratio.median, Unit::Ratio);
    let ns = added.median * ALLOWANCE;
    run.value("worst_small", "The worst call", Host, ns, Unit::Nanoseconds);
    run.observed("large_inputs_never_lose", ratio.below(1.1));
    run.observed("small_inputs_cost_little", added.below(1.0));
    Ok(())
}
