//! Vector clocks.

use std::array;
use std::sync::Arc;

/// A piece of work: its stream's slot, and how much that stream had been given by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub slot: usize,
    pub tick: u64,
}

/// When a piece of work was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub(crate) epoch: Epoch,
    /// Its place among the work of all streams.
    pub sequence: u64,
}

/// How much of each stream's work is sure to have ended.
///
/// It is a tree of slots whose unchanged parts are shared between clocks. A flat list for each
/// stream would take memory in the square of their number.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    root: Tree,
    /// The levels above the leaves.
    height: u32,
}

const FANOUT: usize = 16;

/// `None` is all zeros.
type Tree = Option<Arc<Node>>;

#[derive(Clone, Debug)]
enum Node {
    Leaf([u64; FANOUT]),
    Branch([Tree; FANOUT]),
}

fn child(slot: usize, level: u32) -> usize {
    slot / FANOUT.pow(level) % FANOUT
}

fn is_same(a: &Tree, b: &Tree) -> bool {
    a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr)
}

/// It is `own` itself if `other` adds nothing, and else `other` if that says it all.
fn joined(own: &Tree, other: &Tree) -> Tree {
    let (Some(a), Some(b), false) = (own, other, is_same(own, other)) else {
        return own.as_ref().or(other.as_ref()).cloned();
    };
    let (both, is_like) = match (&**a, &**b) {
        (Node::Leaf(a), Node::Leaf(b)) => {
            let both = array::from_fn(|at| a[at].max(b[at]));
            (Node::Leaf(both), [a, b].map(|one| *one == both))
        }
        (Node::Branch(a), Node::Branch(b)) => {
            let both: [Tree; FANOUT] = array::from_fn(|at| joined(&a[at], &b[at]));
            let is_like =
                [a, b].map(|one| one.iter().zip(&both).all(|(a, b)| is_same(a, b)));
            (Node::Branch(both), is_like)
        }
        _ => unreachable!("both trees have one height"),
    };
    match is_like {
        [true, _] => own.clone(),
        [_, true] => other.clone(),
        _ => Some(both.into()),
    }
}

impl Clock {
    fn has_room_for(&self, slot: usize) -> bool {
        slot < FANOUT.pow(self.height + 1)
    }

    fn grow(&mut self) {
        let mut children = <[Tree; FANOUT]>::default();
        children[0] = self.root.take();
        self.root = children[0].is_some().then(|| Node::Branch(children).into());
        self.height += 1;
    }

    pub(crate) fn get(&self, slot: usize) -> u64 {
        let mut tree = if self.has_room_for(slot) { &self.root } else { &None };
        for level in (0..=self.height).rev() {
            match tree.as_deref() {
                Some(Node::Branch(children)) => tree = &children[child(slot, level)],
                Some(Node::Leaf(ticks)) => return ticks[child(slot, level)],
                None => break,
            }
        }
        0
    }

    pub(crate) fn set(&mut self, slot: usize, tick: u64) {
        while !self.has_room_for(slot) {
            self.grow();
        }
        let mut tree = &mut self.root;
        for level in (0..=self.height).rev() {
            let empty = || match level {
                0 => Node::Leaf([0; FANOUT]).into(),
                _ => Node::Branch(Default::default()).into(),
            };
            match Arc::make_mut(tree.get_or_insert_with(empty)) {
                Node::Branch(children) => tree = &mut children[child(slot, level)],
                Node::Leaf(ticks) => return ticks[child(slot, level)] = tick,
            }
        }
    }

    pub(crate) fn covers(&self, epoch: Epoch) -> bool {
        self.get(epoch.slot) >= epoch.tick
    }

    pub fn is_past(&self, moment: Moment) -> bool {
        self.covers(moment.epoch)
    }

    /// Returns whether that may have told it something new.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut other = other.clone();
        (self.height..other.height).for_each(|_| self.grow());
        (other.height..self.height).for_each(|_| other.grow());
        let both = joined(&self.root, &other.root);
        !is_same(&std::mem::replace(&mut self.root, both), &self.root)
    }
}

#[test]
fn it_acts_as_a_list_of_ticks() {
    const SLOTS: usize = 600;
    let mut random = fastrand::Rng::with_seed(1);
    let mut all = vec![(Clock::default(), [0; SLOTS]); 6];
    for _ in 0..2000 {
        let (other, its_ticks) = all[random.usize(..6)].clone();
        let (clock, ticks) = &mut all[random.usize(..6)];
        if random.bool() {
            let slot = random.usize(..SLOTS) >> random.usize(..8);
            ticks[slot] += 1;
            clock.set(slot, ticks[slot]);
        } else {
            let both = array::from_fn(|slot| ticks[slot].max(its_ticks[slot]));
            assert_eq!(clock.join(&other), both != *ticks);
            *ticks = both;
        }
        assert_eq!(array::from_fn(|slot| clock.get(slot)), *ticks);
    }
}
