//! What the lab's language cannot say.

use inflight_races::{
    Access, Checker, Mode, Origin, Region, Stage, Stream, StreamName, Work,
};

const A: Stream = stream(10);
const B: Stream = stream(11);
const LEGACY: Stream = Stream::Legacy { context: 1 };

const fn stream(handle: usize) -> Stream {
    Stream::Created { context: 1, handle, blocking: false }
}

fn access(start: usize, mode: Mode) -> Access<usize> {
    Access { region: Region::new(start, 100), mode, origin: 0 }
}

#[derive(Default)]
struct Program(Checker<usize>);

impl Program {
    fn races_in(&mut self, work: &Work, start: usize, mode: Mode) -> usize {
        self.0.access(work, access(start, mode)).len()
    }

    fn races_on(&mut self, stream: Stream, start: usize, mode: Mode) -> usize {
        let work = self.0.enqueue(stream);
        self.races_in(&work, start, mode)
    }

    /// Returns the races of each access.
    fn launch(&mut self, stream: Stream, graph: &[Stage<usize>]) -> Vec<usize> {
        let mut races = Vec::new();
        for stage in graph {
            let work = self.0.enqueue(stream);
            races.extend(
                stage
                    .accesses
                    .iter()
                    .map(|one| self.0.access(&work, one.clone()).len()),
            );
            self.0.end_stage(stream, stage.then);
        }
        races
    }

    fn join(&mut self, waiter: Stream, awaited: Stream) {
        self.0.record(1, awaited, false);
        self.0.wait(waiter, 1, false);
    }
}

#[test]
fn default_streams_take_turns_only_with_their_own_contexts_legacy_stream() {
    let own = |thread| Stream::PerThread { context: 1, thread };
    for (first, second, races) in [
        (own(1), LEGACY, 0),
        (LEGACY, own(1), 0),
        (own(1), own(2), 1),
        (LEGACY, Stream::Legacy { context: 2 }, 1),
    ] {
        let mut program = Program::default();
        program.races_on(first, 0, Mode::Write);
        assert_eq!(
            program.races_on(second, 50, Mode::Read),
            races,
            "{first:?} {second:?}"
        );
    }
}

#[test]
fn a_wait_covers_its_own_context_and_only_what_was_queued_when_it_began() {
    let mut program = Program::default();
    program.races_on(A, 0, Mode::Write);
    program.races_on(Stream::Legacy { context: 2 }, 1000, Mode::Write);
    let ended = program.0.end_of_context(1);
    program.races_on(A, 2000, Mode::Write);
    program.0.learn(&ended);
    let races = [0, 1000, 2000]
        .map(|start| program.0.access_on_host(&access(start, Mode::Read)).len());
    assert_eq!(races, [0, 1, 1]);
}

#[test]
fn a_context_can_be_recorded_and_made_to_wait() {
    let (mut program, other) = (Program::default(), Stream::Legacy { context: 2 });
    program.races_on(A, 0, Mode::Write);
    program.0.record_context(7, 1);
    program.0.join_context(2, &program.0.end_of_events(&[7]));
    assert_eq!(
        [other, B].map(|stream| program.races_on(stream, 0, Mode::Read)),
        [0, 1]
    );
}

#[test]
fn an_access_given_late_does_not_race_with_work_queued_after_it() {
    let mut program = Program::default();
    let kernel = program.0.enqueue(A);
    program.join(B, A);
    program.races_on(B, 0, Mode::Write);
    assert_eq!(program.races_in(&kernel, 0, Mode::Write), 0);
}

#[test]
fn a_capture_has_races_between_its_branches_and_none_with_what_runs() {
    for is_joined in [false, true] {
        let mut program = Program::default();
        program.races_on(LEGACY, 0, Mode::Write);
        program.0.begin_capture(A);
        program.join(B, A);
        assert_eq!(program.races_on(B, 0, Mode::Write), 0);
        if is_joined {
            program.join(A, B);
        }
        assert_eq!(program.races_on(A, 0, Mode::Read), usize::from(!is_joined));
        let graph = program.0.end_capture(A).unwrap();
        assert!(!program.0.is_capturing() && !program.0.enqueue(B).is_captured());

        assert_eq!(program.launch(A, &graph), [1, 1]);
    }
}

#[test]
fn an_event_in_a_graph_orders_only_what_lies_on_its_own_side() {
    let mut program = Program::default();
    program.0.begin_capture(A);
    program.races_on(A, 0, Mode::Write);
    program.0.wait(A, 5, true);
    program.races_on(A, 100, Mode::Write);
    program.0.record(6, A, true);
    program.races_on(A, 200, Mode::Write);
    let graph = program.0.end_capture(A).unwrap();
    for (start, races_before, races_after) in
        [(0, true, 0), (100, false, 0), (200, false, 1)]
    {
        program.races_on(B, start, Mode::Read);
        program.0.record(5, B, false);
        assert_eq!(program.launch(A, &graph).contains(&1), races_before, "{start}");
        program.0.wait(B, 6, false);
        assert_eq!(program.races_on(B, start, Mode::Read), races_after, "{start}");
        program.0.learn(&program.0.end_of_context(1));
    }
}

#[test]
fn a_pools_block_races_on_another_stream_only_while_its_last_use_may_run() {
    for has_ended in [false, true] {
        let mut program = Program::default();
        program.races_on(A, 0, Mode::Write);
        if has_ended {
            program.0.learn(&program.0.end_of_stream(A));
        }
        let work = program.0.enqueue(A);
        program.0.allocate(&work, Region::new(0, 100), 0);
        assert_eq!(program.races_on(B, 0, Mode::Write), usize::from(!has_ended));
    }
}

#[test]
fn a_destroyed_streams_work_goes_on_and_its_handle_names_a_new_stream() {
    let mut program = Program::default();
    program.races_on(A, 0, Mode::Write);
    program.0.destroy_stream(A);
    let work = program.0.enqueue(A);
    let conflict = program.0.access(&work, access(0, Mode::Read)).remove(0);
    assert_eq!(
        (conflict.first_stream, conflict.second_stream),
        (StreamName::Created(1), Some(StreamName::Created(2)))
    );
}

#[test]
fn a_stream_for_each_job_does_not_lengthen_the_clocks() {
    let mut program = Program::default();
    let mut last = None;
    for _ in 0..5000 {
        assert_eq!(program.races_on(A, 0, Mode::Write), 0);
        last = Some(program.0.end_of_stream(A));
        program.0.destroy_stream(A);
        program.0.learn(last.as_ref().unwrap());
    }
    assert!(format!("{:?}", last.unwrap()).contains("Leaf([5000, 0, 0,"));
}

#[test]
fn a_program_that_never_waits_has_its_oldest_accesses_forgotten_and_counted() {
    let mut program = Program::default();
    for round in 0..300_000 {
        program.races_on(A, round % 50 * 100, Mode::Write);
    }
    assert_eq!(program.0.take_forgotten(), 0);
    for index in 0..300_000 {
        program.races_on(A, index * 100, Mode::Write);
    }
    assert!(program.0.take_forgotten() >= 100_000);
    assert_eq!(
        [0, 299_999].map(|index| program.races_on(B, index * 100, Mode::Read)),
        [0, 1]
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Made {
    Line(u64),
    Scatter,
}

impl Origin for Made {
    fn site(&self) -> u64 {
        if let Self::Line(line) = *self { line } else { 0 }
    }
}

/// The writes on one stream that a read of part of their buffer on another is told of.
fn told_of(writes: &[Made], tells_sites_apart: bool) -> Vec<(Made, bool)> {
    let mut checker = Checker::new(tells_sites_apart);
    let mut queue = |stream, bytes, mode, origin| {
        let work = checker.enqueue(stream);
        checker.access(&work, Access { region: Region::new(0, bytes), mode, origin })
    };
    for &origin in writes {
        queue(
            A,
            100,
            if origin == Made::Scatter { Mode::Unknown(1) } else { Mode::Write },
            origin,
        );
    }
    let found = queue(B, 50, Mode::Read, Made::Line(9));
    found.iter().map(|one| (one.first.origin, one.is_superseded)).collect()
}

#[test]
fn a_later_access_hides_no_race_unless_it_is_reported_itself() {
    use Made::*;
    assert_eq!(told_of(&[Line(1), Scatter], false), [(Line(1), false)]);
    assert_eq!(told_of(&[Line(1), Line(2)], false), [(Line(2), false)]);
    assert_eq!(told_of(&[Line(1), Line(2)], true), [(Line(2), false), (Line(1), true)]);
}
