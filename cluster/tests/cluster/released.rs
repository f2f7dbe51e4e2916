//! The commands, flags and routes of each release are still there.
//!
//! A release's file has a line for each that it added, and is never changed. The route on which
//! nodes call each other is left out: `upgrades` tests that.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use crate::rig::{Cluster, SERVER};

const RELEASES: [&str; 2] = [include_str!("released-0.1.txt"), include_str!("released-0.2.txt")];
const PROGRAMS: [&str; 3] = ["barelog", "barelog-bench", "barelog-server"];

/// Adds a command, such as `barelog nvme`, with the flags and the subcommands that its help lists.
fn add_command(offered: &mut BTreeSet<String>, command: &str) {
    let mut words = command.split(' ');
    let program = Path::new(SERVER).with_file_name(words.next().unwrap());
    let help = Command::new(program).args(words).arg("-h").output();
    let help = help.expect("this test needs all programs; run it with --workspace").stdout;
    offered.insert(command.into());
    for section in String::from_utf8(help).unwrap().split("\n\n") {
        for line in section.lines().skip(1).filter(|line| !line.starts_with("       ")) {
            let words = line.split([' ', ',', '.', '[']).filter(|word| !word.is_empty());
            let flags = words.clone().take_while(|word| word.starts_with('-'));
            offered.extend(flags.map(|flag| format!("{command} {flag}")));
            if let Some(name) = words.into_iter().next()
                && section.starts_with("Commands:")
                && name != "help"
            {
                add_command(offered, &format!("{command} {name}"));
            }
        }
    }
}

#[tokio::test]
async fn every_command_flag_and_route_that_was_released_is_still_offered() {
    let mut offered = BTreeSet::new();
    PROGRAMS.iter().for_each(|program| add_command(&mut offered, program));
    let description = Cluster::of(1).await.http(1).get("/openapi.json").await.ok();
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let parameters = parameters.filter(|parameter| parameter["in"] != "path");
            offered
                .extend(parameters.map(|it| format!("{route} {}", it["name"].as_str().unwrap())));
            offered.insert(route);
        }
    }

    if let Some(file) = std::env::var_os("BARELOG_KEEP_OFFERED") {
        let is_new = |line: &&String| RELEASES.iter().all(|it| it.lines().all(|old| old != *line));
        let added = offered.iter().filter(is_new).flat_map(|line| [line, "\n"]);
        std::fs::write(file, added.collect::<String>()).unwrap();
    }
    let released = RELEASES.iter().flat_map(|release| release.lines());
    assert_eq!(released.filter(|line| !offered.contains(*line)).collect::<Vec<_>>(), [""; 0]);
}
