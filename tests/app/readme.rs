//! The README's commands, run as it gives them, and the links of every page.

use std::fs;
use std::path::Path;

use crate::guides::{blocks, follow};
use crate::{PROJECT, assert_says};

const README: &str = include_str!("../../README.md");

#[test]
fn the_commands_work_and_the_bid_is_as_shown() {
    let printed = follow(README);
    let shown = blocks(README, "json").next().unwrap().replace("\n ", "");
    assert_says(&printed, &Vec::from_iter(shown.trim().split('…')));
}

#[test]
fn the_library_example_is_the_one_that_is_compiled() {
    assert_says(
        include_str!("../../docs/examples/kv.rs"),
        &Vec::from_iter(blocks(README, "rust").next().unwrap().lines()),
    );
}

#[test]
fn every_link_leads_to_a_file() {
    let folders = ["", "docs", "docs/reference"].map(|folder| fs::read_dir(Path::new(PROJECT).join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in files.filter(|path| path.extension().is_some_and(|end| end == "md")) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(
                target.contains("://") || page.with_file_name(target).exists(),
                "{} links to {target}",
                page.display()
            );
        }
    }
}
