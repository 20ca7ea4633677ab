//! What becomes of a program if one line no longer waits.

use crate::lines::Line;
use crate::orders::{Orders, Pair};
use inflight_check::Side;
use inflight_wire::log::{Action, CopyCount};
use serde::{Deserialize, Serialize};

/// Whatever else the checker does not follow cannot hide a pair that a wait orders.
const HARMLESS_GAPS: [&str; 3] = ["inferred_pairs", "meeting_pairs", "early_launches"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Needless,
    Guards,
    Value,
    Undecided,
}

pub struct Judged<'a> {
    pub verdict: Verdict,
    /// One for each pair of lines.
    pub guards: Vec<&'a Pair>,
    /// Whether the line waits in order to use what it downloads.
    pub reads_value: bool,
    pub why: Option<String>,
}

impl Pair {
    /// Whether it is only a line's reading of its own download.
    fn is_own_value(&self) -> bool {
        self.sides[0] == self.sides[1]
            && self.race.first.action == Action::Download
            && self.race.second.stream.is_none()
            && self.ordered_by.iter().any(|line| Some(line) == self.sides[0].as_ref())
    }
}

/// Whether it makes a tensor whose use the checker can follow. Any other download is of a value.
fn makes_a_tensor(side: &Side) -> bool {
    // `tolist` downloads to a tensor of its own, and reads that with no operator.
    let is_list = side.source.as_deref().is_some_and(|line| {
        line.contains(".tolist()") && !line.contains(".cpu()") && !line.contains(".to(")
    });
    !is_list
        && side.operator.as_deref().is_some_and(|name| {
            ["aten::to", "aten::_to_copy", "aten::copy_"].contains(&name)
        })
}

impl Orders {
    pub(crate) fn judge(&self, line: &Line) -> Judged<'_> {
        let (own, mut guards): (Vec<_>, Vec<_>) =
            self.without(&[line]).partition(|pair| pair.is_own_value());
        guards.sort_by_key(|pair| pair.race.doubt.is_some());
        let mut seen = std::collections::HashSet::new();
        guards.retain(|pair| seen.insert(&pair.sides));
        let download = self.copies.get(&(line.clone(), Action::Download));
        let reads_value = !own.is_empty()
            || download.is_some_and(|copies| !makes_a_tensor(&copies.side));
        // A copy into a pageable tensor that the program has made blocks in any case.
        let is_unseen = download.is_some_and(|copies| {
            copies.counts[CopyCount::Read as usize] == 0
                && copies.side.operator.as_deref() != Some("aten::copy_")
        });
        let gap = self
            .report
            .not_followed
            .iter()
            .find(|gap| !HARMLESS_GAPS.contains(&&*gap.id));

        let (verdict, why) = match guards.first() {
            Some(pair) if pair.race.doubt.is_none() => (Verdict::Guards, None),
            Some(_) => (Verdict::Undecided, Some("It orders two accesses that may or may not share a byte.".into())),
            None if gap.is_some() => (Verdict::Undecided, gap.map(|gap| format!("It may order work that was not followed. {}", gap.what))),
            None if reads_value => (Verdict::Value, None),
            None if is_unseen => (
                Verdict::Undecided,
                Some("No operator reads what it downloads. If `torch.save` or another library does, that needs the wait.".into()),
            ),
            None => (Verdict::Needless, None),
        };
        Judged { verdict, guards, reads_value, why }
    }

    /// A wait that can go, which this read of a value would then be standing in for.
    pub(crate) fn relieved_by<'a>(
        &self,
        read: &Line,
        gone: &[&'a Line],
    ) -> Option<&'a Line> {
        let pair = self
            .without(&[gone, &[read]].concat())
            .find(|pair| !pair.is_own_value())?;
        gone.iter().copied().find(|line| pair.ordered_by.contains(line))
    }

    /// As many of these needless ones as can go together, with the earlier ones preferred.
    pub(crate) fn together<'a>(
        &self,
        needless: impl Iterator<Item = &'a Line>,
    ) -> Vec<&'a Line> {
        needless.fold(Vec::new(), |mut gone, line| {
            gone.push(line);
            if self.without(&gone).next().is_some() {
                gone.pop();
            }
            gone
        })
    }
}
