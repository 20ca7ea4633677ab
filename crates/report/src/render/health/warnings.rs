//! What limits a machine without being a fault.

use super::speeds::{has_lost_lanes, link};
use crate::recording::Link;
use crate::render::html::{book_link, prose};
use crate::render::side::Results;
use maud::{Markup, html};

/// A sentence, with `code` between backticks, and the page of the book that explains it.
#[derive(Debug)]
pub struct Advice {
    pub text: String,
    pub page: &'static str,
}

impl Advice {
    pub(crate) fn html(&self, book: Option<&str>) -> Markup {
        html! { (prose(&self.text)) (book_link(book, self.page, "Why")) }
    }

    pub(crate) fn as_warning(&self, book: Option<&str>) -> Markup {
        html! { li.handicap { (self.html(book)) } }
    }
}

pub(super) fn warnings(results: &Results) -> Vec<Advice> {
    let Some(machine) = results.machine().filter(|machine| machine.gpu.is_some())
    else {
        return Vec::new();
    };
    let mut found = Vec::new();
    let mut warn = |page, text: String| found.push(Advice { text, page });
    let slow_link = "slow.html#pinned-copies-get-a-fraction-of-the-expected-bandwidth";

    if let Some(link) = link(results) {
        let Link { generation, width, max_generation, max_width } = link;
        if width < 16 && !has_lost_lanes(link) {
            let cause = match width < max_width {
                true => {
                    "Many laptops, second slots and smaller cards are built so. If yours is not, try another slot."
                }
                false => "That is all that this card and slot have.",
            };
            warn(
                slow_link,
                format!("The link is narrow: {width} lanes of a possible 16. {cause}"),
            );
        }
        if generation < max_generation {
            warn(
                slow_link,
                format!(
                    "Even under load the link is generation {generation}, and it could be {max_generation}."
                ),
            );
        }
    }
    match (machine.gpu_numa_node, machine.memory_numa_node, machine.numa_nodes) {
        (Some(gpu), Some(memory), _) if gpu != memory => warn(
            slow_link,
            format!(
                "Memory is remote: it came from NUMA node {memory}, and the GPU is on node {gpu}. Run under `numactl --cpunodebind={gpu} --membind={gpu}`."
            ),
        ),
        (Some(_), Some(_), _) => {}
        (_, _, Some(nodes @ 2..)) => warn(
            slow_link,
            format!(
                "There are {nodes} NUMA nodes, so memory may land far from the GPU. Bind the program to the node that `nvidia-smi topo -m` shows."
            ),
        ),
        _ => {}
    }
    if machine.wsl {
        warn(
            "memory-trouble.html#out-of-memory-with-plenty-free",
            "WSL2 limits pinned memory, which can show as \"out of memory\".".into(),
        );
    }
    let circumstances = "considerations.html#seven-things-that-change-the-answer";
    if machine.integrated == Some(true) {
        warn(
            circumstances,
            "The GPU shares the host's memory, so pinning may gain nothing.".into(),
        );
    } else if machine.copy_engines.is_some_and(|engines| engines < 2) {
        warn(
            circumstances,
            "With fewer than two copy engines, uploads and downloads take turns."
                .into(),
        );
    }
    found
}
