//! Gives the host, a copy, a kernel and a hazard their figures' colours in the text too.

use inflight_report::render::html::{Markup, prose};

const TERMS: [(&str, &[&str]); 4] = [
    ("host", &["host"]),
    (
        "copy",
        &[
            "copy",
            "copies",
            "upload",
            "uploads",
            "download",
            "downloads",
            "copy engines",
        ],
    ),
    ("kernel", &["kernel", "kernels"]),
    ("hazard", &["race", "races", "wrong"]),
];

fn class_of(word: &str) -> Option<&'static str> {
    TERMS
        .iter()
        .find(|(_, words)| words.contains(&&*word.to_lowercase()))
        .map(|(class, _)| *class)
}

/// Where a chapter sets one in bold, as it does to define it.
pub fn in_bold(markdown: &str) -> String {
    let all = TERMS
        .iter()
        .flat_map(|(class, words)| words.iter().map(move |word| (class, word)));
    all.fold(markdown.into(), |text, (class, word)| {
        text.replace(
            &format!("**{word}**"),
            &format!("<strong class=\"of-{class}\">{word}</strong>"),
        )
    })
}

/// In a caption, each one serves as the figure's key.
pub fn caption(words: &str) -> Markup {
    let (mut html, mut is_code) = (Markup::default(), false);
    let escaped = prose(words).0;
    for piece in escaped.split_inclusive(|letter: char| !letter.is_alphabetic()) {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphabetic());
        is_code ^= piece == "code>";
        html.0 += &match class_of(word).filter(|_| !is_code) {
            Some(class) => format!(
                "<span class=\"of-{class}\">{word}</span>{}",
                &piece[word.len()..]
            ),
            None => piece.into(),
        };
    }
    html
}

#[test]
fn whole_words_are_coloured_but_not_code() {
    assert_eq!(
        caption("A Kernel, `host` <hosts>").0,
        "A <span class=\"of-kernel\">Kernel</span>, <code>host</code> &#60;hosts&#62;"
    );
}
