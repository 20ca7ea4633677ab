//! Puts the reader's results into a page that was built without them, with no need for mdBook.

use anyhow::{Result, ensure};
use std::ops::Range;

/// The outermost elements whose first attribute is `data-live`.
fn live_elements(html: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, _) in html.match_indices(" data-live") {
        let before =
            html[..at].trim_end_matches(|c: char| c.is_ascii_lowercase() || c == '-');
        let name = &html[before.len()..at];
        if !before.ends_with('<') || found.last().is_some_and(|outer| at < outer.end) {
            continue;
        }
        let mut depth = 1;
        let end = html[at..].match_indices(name).find_map(|(offset, _)| {
            let (before, after) =
                (&html[..at + offset], &html[at + offset + name.len()..]);
            depth += i32::from(before.ends_with('<') && after.starts_with([' ', '>']));
            depth -= i32::from(before.ends_with("</") && after.starts_with('>'));
            (depth == 0).then(|| html.len() - after.len() + 1)
        });
        found.extend(end.map(|end| before.len() - 1..end));
    }
    found
}

/// `page` with each of its live elements replaced by the one in the same place in `fresh`.
pub fn replace(page: &str, fresh: &str) -> Result<String> {
    let (old, new) = (live_elements(page), live_elements(fresh));
    ensure!(old.len() == new.len(), "its chapter has changed since it was built");
    let (mut replaced, mut copied) = (String::new(), 0);
    for (old, new) in old.into_iter().zip(new) {
        replaced.extend([&page[copied..old.start], &fresh[new]]);
        copied = old.end;
    }
    Ok(replaced + &page[copied..])
}

#[test]
fn whole_elements_are_replaced_and_text_that_looks_like_one_is_not() {
    let page = r#"<div><div data-live=""><div><a data-live>a</a></div></div> data-live <a data-live><abbr>b</abbr></a></div>"#;
    let fresh = "x < y <div data-live>1</div> <a data-live href>2</a>";
    assert_eq!(
        replace(page, fresh).unwrap(),
        "<div><div data-live>1</div> data-live <a data-live href>2</a></div>"
    );
    assert!(replace(page, "").is_err());
}
