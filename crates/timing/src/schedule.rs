//! When each task of the model runs.

use alloc::{vec, vec::Vec};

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

/// When a task ran.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub start: f64,
    pub end: f64,
    /// The task whose end let it start, and whether that had the engine.
    pub held_by: Option<usize>,
    pub queued_for_engine: bool,
}

/// The tasks that have asked for it, in order, and how many of them it has begun.
#[derive(Default)]
struct Engine {
    queue: Vec<usize>,
    begun: usize,
}

/// An engine takes tasks in the order in which they become ready, and while both directions of the
/// link are full, each takes `duplex` times as long.
pub fn schedule(tasks: &[Task], duplex: f64) -> Vec<Slot> {
    let mut followers = Vec::from_iter(tasks.iter().map(|_| Vec::new()));
    for (index, task) in tasks.iter().enumerate() {
        task.after.iter().for_each(|&earlier| followers[earlier].push(index));
    }
    let mut unmet = Vec::from_iter(tasks.iter().map(|task| task.after.len()));
    let mut ready = Vec::from_iter((0..tasks.len()).filter(|&task| unmet[task] == 0));
    let mut engines: [Engine; 2] = Default::default();
    let mut running: Vec<(usize, f64)> = Vec::new();
    let (mut slots, mut now) = (vec![Slot::default(); tasks.len()], 0.0);
    loop {
        let already = running.len();
        for &task in &ready {
            match tasks[task].engine {
                Some(engine) => engines[engine].queue.push(task),
                None => running.push((task, tasks[task].duration)),
            }
        }
        ready.clear();
        for (index, Engine { queue, begun }) in engines.iter_mut().enumerate() {
            let is_free =
                running.iter().all(|&(task, _)| tasks[task].engine != Some(index));
            let Some(&task) = queue.get(*begun).filter(|_| is_free) else { continue };
            if slots[task].held_by.is_some_and(|other| slots[other].end < now) {
                (slots[task].held_by, slots[task].queued_for_engine) =
                    (Some(queue[*begun - 1]), true);
            }
            *begun += 1;
            running.push((task, tasks[task].duration));
        }
        running[already..].iter().for_each(|&(task, _)| slots[task].start = now);

        let both_ways =
            running.iter().filter(|(task, _)| tasks[*task].fills_link).count() > 1;
        let pace = |task: usize| {
            if both_ways && tasks[task].fills_link { duplex } else { 1.0 }
        };
        let remaining = running.iter().map(|&(task, left)| left * pace(task));
        let Some(step) = remaining.reduce(f64::min) else { return slots };
        now += step;
        running.retain_mut(|(task, left)| {
            *left -= step / pace(*task);
            if *left > DONE {
                return true;
            }
            slots[*task].end = now;
            for &follower in &followers[*task] {
                slots[follower].held_by = Some(*task);
                unmet[follower] -= 1;
                if unmet[follower] == 0 {
                    ready.insert(
                        ready.partition_point(|&other| other < follower),
                        follower,
                    );
                }
            }
            false
        });
    }
}
