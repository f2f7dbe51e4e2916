//! The examples at the end of each command's help.

use clap::Command;

/// By the words of the command.
const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "create",
        &[
            "barelog create orders.barelog --size 10GiB",
            "barelog create secrets.barelog --key-file store.key",
            "barelog create vfio://0000:01:00.0",
        ],
    ),
    (
        "append",
        &[
            "echo 'one espresso' | barelog append orders.barelog orders --acks",
            "barelog append orders.barelog scans front.png back.png --format raw",
            "barelog append logs.barelog access access.log --compression zstd",
            "tail -f app.log | barelog append http://127.0.0.1:7401,127.0.0.1:7402 logs --acks",
        ],
    ),
    (
        "read",
        &[
            "barelog read orders.barelog orders --from 100 --count 10",
            "barelog read orders.barelog orders --since 10m --format json",
            "barelog read orders.barelog orders --last 10 --follow",
            "barelog read https://db1:7401,db2:7401 orders --token-file token --tls-ca ca.pem",
        ],
    ),
    (
        "info",
        &["barelog info orders.barelog", "barelog info orders.barelog --json | jq .partitions"],
    ),
    (
        "verify",
        &["barelog verify orders.barelog", "barelog verify /dev/nvme0n1 --json | jq .damage"],
    ),
    ("checkpoint", &["barelog checkpoint orders.barelog"]),
    (
        "trim",
        &[
            "barelog trim orders.barelog orders --before 1000",
            "barelog trim http://127.0.0.1:7401 orders --before 1000",
        ],
    ),
    ("truncate", &["barelog truncate orders.barelog orders --from 5000"]),
    ("delete", &["barelog delete orders.barelog orders"]),
    (
        "backup",
        &[
            "barelog backup orders.barelog monday.backup",
            "barelog backup orders.barelog tuesday.backup --since monday.backup",
            "barelog backup http://10.0.0.1:7401,10.0.0.2:7401 cluster.backup",
        ],
    ),
    (
        "restore",
        &[
            "barelog restore orders.backup orders.barelog",
            "barelog restore orders.backup /dev/nvme0n1 --force",
            "barelog restore monday.backup tuesday.backup orders.barelog",
            "barelog restore cluster.backup http://10.0.1.1:7401",
        ],
    ),
    (
        "salvage",
        &[
            "barelog salvage orders.barelog saved.barelog",
            "barelog salvage /dev/nvme0n1 saved.barelog --json > report.json",
        ],
    ),
    ("grow", &["barelog grow orders.barelog --size 20GiB", "barelog grow /dev/vg0/orders"]),
    ("compact", &["barelog compact orders.barelog", "barelog compact /dev/nvme0n1 --json"]),
    ("upgrade", &["barelog upgrade orders.barelog"]),
    ("rekey", &["barelog rekey orders.barelog --key-file old.key --new-key-file new.key"]),
    ("dump", &["barelog dump orders.barelog | less", "barelog dump orders.barelog | grep ^group"]),
    ("slice", &["barelog slice create /dev/nvme0n1 a b c d", "barelog slice list /dev/nvme0n1"]),
    (
        "slice create",
        &[
            "barelog slice create vfio://0000:01:00.0 a b c d",
            "barelog slice create /dev/nvme0n1 orders --size 100GiB",
        ],
    ),
    ("slice list", &["barelog slice list /dev/nvme0n1 --json | jq -r .[].locator"]),
    (
        "slice remove",
        &["barelog slice remove /dev/nvme0n1 orders", "barelog slice remove /dev/nvme0n1 --all"],
    ),
    (
        "cluster",
        &[
            "barelog cluster status http://10.0.0.1:7401",
            "barelog cluster drain http://10.0.0.1:7401 3",
        ],
    ),
    (
        "cluster status",
        &[
            "barelog cluster status http://10.0.0.1:7401,10.0.0.2:7401",
            "barelog cluster status http://10.0.0.1:7401 --json | jq .can_stop_one",
        ],
    ),
    ("cluster add", &["barelog cluster add http://10.0.0.1:7401 4 10.0.0.4:7401"]),
    ("cluster drain", &["barelog cluster drain http://10.0.0.1:7401 3"]),
    ("cluster remove", &["barelog cluster remove http://10.0.0.1:7401 3 --token-file peers.token"]),
    ("cluster replicas", &["barelog cluster replicas http://10.0.0.1:7401 3"]),
    ("doctor", &["barelog doctor", "barelog doctor vfio://0000:01:00.0"]),
    ("nvme", &["barelog nvme list", "sudo barelog nvme bind 0000:01:00.0"]),
    ("nvme list", &["barelog nvme list --json"]),
    ("nvme bind", &["sudo barelog nvme bind 0000:01:00.0"]),
    ("nvme unbind", &["sudo barelog nvme unbind 0000:01:00.0"]),
    ("nvme identify", &["barelog nvme identify 0000:01:00.0"]),
    ("nvme smart", &["barelog nvme smart 0000:01:00.0 --json | jq .life_used_percent"]),
    (
        "completions",
        &[
            "barelog completions bash > ~/.local/share/bash-completion/completions/barelog",
            "barelog completions fish > ~/.config/fish/completions/barelog.fish",
        ],
    ),
    ("man", &["barelog man | man -l -", "barelog man ~/.local/share/man/man1"]),
];

/// Gives each subcommand its examples.
pub(crate) fn add_to(command: Command) -> Command {
    EXAMPLES.iter().fold(command, |command, (words, lines)| {
        add_at(command, words, format!("Examples:\n  {}", lines.join("\n  ")))
    })
}

fn add_at(command: Command, words: &str, text: String) -> Command {
    if words.is_empty() {
        return command.after_help(text);
    }
    let (first, rest) = words.split_once(' ').unwrap_or((words, ""));
    // `mut_subcommand` would move it to the end of the list.
    command.mut_subcommands(|sub| {
        if sub.get_name() == first { add_at(sub, rest, text.clone()) } else { sub }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        fn check(command: &Command) {
            for sub in command.get_subcommands() {
                let help = sub.get_after_help().unwrap_or_else(|| panic!("{sub} has no example"));
                for line in help.to_string().lines().skip(1) {
                    let words = line.split(' ').skip_while(|word| *word != "barelog");
                    let words = Vec::from_iter(words.take_while(|word| !["|", ">"].contains(word)));
                    assert!(words.contains(&sub.get_name()), "{line}");
                    crate::command().try_get_matches_from(words).unwrap();
                }
                check(sub);
            }
        }
        check(&crate::command());
    }
}
