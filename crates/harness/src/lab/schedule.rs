//! When each task of the model runs. The twin of `assets/web/lab/schedule.js`.

use std::collections::VecDeque;

/// Nanoseconds of work that count as none.
const DONE: f64 = 1e-3;

#[derive(Default)]
pub struct Task {
    pub duration: f64,
    pub after: Vec<usize>,
    /// The copy engine that it needs to itself: 0 for uploads and 1 for downloads.
    pub engine: Option<usize>,
    /// Whether it uses all of the link's speed in its direction.
    pub fills_link: bool,
}

/// Each task's start and end. An engine takes tasks in the order in which they become ready,
/// and while both directions of the link are full, each takes `duplex` times as long.
pub fn schedule(tasks: &[Task], duplex: f64) -> Vec<(f64, f64)> {
    let mut followers = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        task.after.iter().for_each(|&earlier| followers[earlier].push(index));
    }
    let mut unmet: Vec<usize> = tasks.iter().map(|task| task.after.len()).collect();
    let mut ready: Vec<usize> =
        (0..tasks.len()).filter(|&task| unmet[task] == 0).collect();
    let mut queues = [VecDeque::new(), VecDeque::new()];
    let mut running: Vec<(usize, f64)> = Vec::new();
    let (mut times, mut now) = (vec![(0.0, 0.0); tasks.len()], 0.0);
    loop {
        ready.sort();
        let mut starting = Vec::new();
        for task in ready.drain(..) {
            match tasks[task].engine {
                Some(engine) => queues[engine].push_back(task),
                None => starting.push(task),
            }
        }
        for (engine, queue) in queues.iter_mut().enumerate() {
            if running.iter().all(|&(task, _)| tasks[task].engine != Some(engine)) {
                starting.extend(queue.pop_front());
            }
        }
        for task in starting {
            times[task].0 = now;
            running.push((task, tasks[task].duration));
        }

        let both_ways =
            running.iter().filter(|(task, _)| tasks[*task].fills_link).count() > 1;
        let pace = |task: usize| {
            if both_ways && tasks[task].fills_link { duplex } else { 1.0 }
        };
        let remaining = running.iter().map(|&(task, left)| left * pace(task));
        let Some(step) = remaining.reduce(f64::min) else { return times };
        now += step;
        running.retain_mut(|(task, left)| {
            *left -= step / pace(*task);
            if *left <= DONE {
                times[*task].1 = now;
                for &follower in &followers[*task] {
                    unmet[follower] -= 1;
                    ready.extend((unmet[follower] == 0).then_some(follower));
                }
            }
            *left > DONE
        });
    }
}
