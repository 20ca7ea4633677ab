// When each task of the model runs. The twin of crates/harness/src/lab/schedule.rs.
/* exported LabSchedule */

/**
 * `engine` is the copy engine that a task needs to itself: 0 for uploads, 1 for downloads, or -1.
 * `heldBy` is the task whose end let it start, and `queuedForEngine` whether that had the engine.
 * @typedef {{duration: number, after: number[], engine: number, fillsLink: boolean}} Task
 * @typedef {{start: number, end: number, heldBy: number, queuedForEngine: boolean}} Slot
 */

const LabSchedule = (() => {
  /** Nanoseconds of work that count as none. */
  const DONE = 1e-3;

  /** An engine takes tasks in the order in which they become ready, and while both directions of
   * the link are full, each takes `duplex` times as long.
   * @param {Task[]} tasks @param {number} duplex @returns {Slot[]} */
  function run(tasks, duplex) {
    const followers = tasks.map(() => /** @type {number[]} */ ([]));
    tasks.forEach(({ after }, index) => after.forEach((earlier) => followers[earlier].push(index)));
    const unmet = tasks.map(({ after }) => after.length);
    const slots = tasks.map(() => ({ start: 0, end: 0, heldBy: -1, queuedForEngine: false }));
    const engines = [0, 1].map(() => ({ queue: /** @type {number[]} */ ([]), busy: false, last: -1 }));
    let ready = [...tasks.keys()].filter((task) => unmet[task] === 0);
    let running = /** @type {{task: number, left: number}[]} */ ([]);
    let now = 0;

    /** @param {number} task */
    function start(task) {
      slots[task].start = now;
      running.push({ task, left: tasks[task].duration });
    }

    for (;;) {
      for (const task of ready.sort((a, b) => a - b)) {
        if (tasks[task].engine < 0) start(task);
        else engines[tasks[task].engine].queue.push(task);
      }
      ready = [];
      for (const engine of engines) {
        const task = engine.busy ? undefined : engine.queue.shift();
        if (task === undefined) continue;
        if (slots[slots[task].heldBy].end < now) Object.assign(slots[task], { heldBy: engine.last, queuedForEngine: true });
        [engine.busy, engine.last] = [true, task];
        start(task);
      }
      if (running.length === 0) return slots;

      const bothWays = engines.every(({ busy, last }) => busy && tasks[last].fillsLink);
      /** @param {number} task */
      const pace = (task) => (bothWays && tasks[task].fillsLink ? duplex : 1);
      const step = running.reduce((least, { task, left }) => Math.min(least, left * pace(task)), Infinity);
      now += step;
      running = running.filter((one) => {
        one.left -= step / pace(one.task);
        if (one.left > DONE) return true;
        slots[one.task].end = now;
        if (tasks[one.task].engine >= 0) engines[tasks[one.task].engine].busy = false;
        for (const follower of followers[one.task]) {
          slots[follower].heldBy = one.task;
          if (--unmet[follower] === 0) ready.push(follower);
        }
        return false;
      });
    }
  }

  return { run };
})();
