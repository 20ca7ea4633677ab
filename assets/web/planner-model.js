// The planner's model: how long each strategy takes to upload some buffers and compute on each.
/* exported PlannerModel */
/* global Recorded */

/**
 * @typedef {{count: number, bytes: number, compute: number}} Job
 * @typedef {{id: string, label: string, role: string, page: string, time: number, effort: number}} Strategy
 */

const PlannerModel = (() => {
  /** The recordings that its numbers come from. */
  const INPUTS = ["copy_sizes", "non_blocking", "what_blocks", "stager_costs"];
  /** The size of each buffer in `non_blocking`, and in `synergies`. */
  const [SMALL, LARGE] = [4000, 4e6];

  /** Fastest first. @param {Excerpts} recordings @param {Job} job @returns {Strategy[]} */
  function rank(recordings, { count, bytes, compute }) {
    const [copies, calls, blocks, stager] = INPUTS.map((example) => recordings[example]?.numbers ?? {});
    const [pageable, pinned] = ["pageable", "pinned"].map((memory) => Recorded.curve(copies, `upload/${memory}/`));
    const [call, stagedCall] = ["pinned", "pageable"].map((memory) => calls[`many/${memory}_once`] / calls.buffers);
    const [total, latency] = [count * bytes, pinned(0)];
    const link = Math.max(pinned(bytes) - latency, 0);
    // A core copies only as fast as it would if the buffer were as large as all of them together.
    const fill = Math.max(pageable(bytes) - pageable(SMALL), (pageable(total) - pageable(SMALL)) / count - stagedCall, 0);
    // The stager's run may be another host's, so only its gain over that run's plain copy is used.
    const [withStager, without] = ["inflight", "cudarc"].map((way) => Recorded.curve(stager, `upload_all/${way}/`)(total));
    const packed = Math.max((pageable(total) * withStager) / without, pinned(total));

    /** The first buffer takes as long as it would alone, and the rest follow at the pace of the slowest stage.
     * @param {number} alone @param {number[]} stages */
    const pipeline = (alone, ...stages) => alone + (count - 1) * Math.max(...stages);
    const [onePageable, onePinned, staging] = [pageable(Math.min(bytes, SMALL)) + fill + compute, pinned(bytes) + compute, stagedCall + fill];
    const unwaited = bytes <= blocks.threshold ? pipeline(onePageable, staging, link + compute) : pipeline(onePageable, staging + compute);
    /** @type {[string, string, string, string, number][]} The simplest first. */
    const all = [
      ["pageable_each", "Pageable, wait after each", "pageable", "non-blocking", count * onePageable],
      ["pageable_once", "Pageable, wait once", "pageable", "non-blocking", unwaited],
      ["pinned_each", "Already pinned, wait after each", "pinned", "synergies", count * onePinned],
      ["pinned_once", "Already pinned, wait once", "pinned", "synergies", pipeline(onePinned, call, link + compute)],
      ["pinned_overlapped", "Already pinned, copies on their own stream", "pinned", "overlap", pipeline(onePinned, call, link, compute)],
      ["stager", "Pack with the Stager, then compute", "pinning", "wire-speed", packed + count * compute],
      ["staged_once", "Pin through two buffers, copies on their own stream", "pinning", "prefetch", pipeline(fill + onePinned, call + fill, link, compute)],
    ];
    return all.map(([id, label, role, page, time], effort) => ({ id, label, role, page, time, effort })).sort((a, b) => a.time - b.time);
  }

  /** The model's relative error on each recorded upload that is not among its inputs, least first.
   * Another host's are kept apart, because they measure that host's speed as well as the model.
   * @param {Excerpts} recordings @returns {{sameHost: number[], otherHost: number[]}} */
  function errors(recordings) {
    const [small, large, wire] = ["non_blocking", "synergies", "wire_speed"].map((example) => recordings[example]?.numbers ?? {});
    /** @type {[string, string, string, number, number][]} An example, its series, a strategy, a count and a size. */
    const checks = [];
    for (const id of ["pageable_each", "pinned_each"]) checks.push(["non_blocking", `many/${id}`, id, small.buffers, SMALL]);
    for (const id of ["pageable_each", "pageable_once", "pinned_each", "pinned_once", "staged_once"]) {
      checks.push(["synergies", `all/${id}`, id, large.buffers, LARGE]);
    }
    /** @type {[string, number, number][]} */
    const workloads = [["1x4MB", 1, LARGE], ["1000x4KB", 1000, SMALL], ["100x4MB", wire.hundred, LARGE], ["1000x4MB", wire.thousand, LARGE], ["1x1GiB", 1, wire.gibibyte]];
    for (const [name, count, bytes] of workloads) {
      for (const [way, id] of [["cudarc", "pageable_once"], ["inflight", "stager"], ["ring", "staged_once"]]) {
        checks.push(["wire_speed", `upload_${name}/${way}`, id, count, bytes]);
      }
    }
    /** @type {[number[], number[]]} */
    const [sameHost, otherHost] = [[], []];
    for (const [example, series, id, count, bytes] of checks) {
      const measured = recordings[example]?.numbers[series];
      const predicted = measured && rank(recordings, { count, bytes, compute: 0 }).find((one) => one.id === id);
      if (!predicted) continue;
      const [ours, theirs] = [recordings.copy_sizes?.gpu_id, recordings[example]?.gpu_id];
      (ours && theirs && ours !== theirs ? otherHost : sameHost).push(Math.abs(predicted.time / measured - 1));
    }
    for (const found of [sameHost, otherHost]) found.sort((a, b) => a - b);
    return { sameHost, otherHost };
  }

  return { INPUTS, rank, errors };
})();
