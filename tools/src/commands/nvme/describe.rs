//! `barelog nvme identify` and `smart`

use barelog_nvme::admin;
use indicatif::BinaryBytes;
use serde_json::{Map, Value, json};

use super::controller::Controller;
use crate::output::Output;

/// Describe a bound drive and its namespaces
#[derive(clap::Args)]
pub(super) struct Identify {
    #[command(flatten)]
    controller: Controller,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Show a bound drive's health and wear
#[derive(clap::Args)]
pub(super) struct Smart {
    #[command(flatten)]
    controller: Controller,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Keys with their values, in the order in which they are shown.
struct Facts(Vec<(&'static str, Value)>);

impl Facts {
    fn object(&self) -> Map<String, Value> {
        self.0.iter().map(|(key, value)| ((*key).into(), value.clone())).collect()
    }

    fn print(&self, output: &mut Output) -> anyhow::Result<()> {
        fn shown(value: &Value) -> String {
            match value {
                Value::Null => "no limit".into(),
                Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
                Value::String(text) => text.clone(),
                Value::Array(all) if all.is_empty() => "none".into(),
                Value::Array(all) => all.iter().map(shown).collect::<Vec<_>>().join("; "),
                _ => value.to_string(),
            }
        }
        self.0.iter().try_for_each(|(key, value)| {
            output.line(format_args!("{:26}{}", key.replace('_', " "), shown(value)))
        })
    }
}

impl Identify {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (controller, namespaces) = admin::identify(&self.controller.locator()?)?;
        let (major, minor, tertiary) = controller.version;
        let facts = Facts(vec![
            ("model", json!(controller.model)),
            ("serial", json!(controller.serial)),
            ("firmware", json!(controller.firmware)),
            ("vendor", json!(format!("{:04x}", controller.vendor))),
            ("nvme_version", json!(format!("{major}.{minor}.{tertiary}"))),
            ("max_transfer_bytes", json!(controller.max_transfer)),
            ("page_bytes", json!(controller.page_size)),
            ("queue_pairs", json!(controller.queue_pairs)),
            ("queue_entries", json!(controller.queue_entries)),
            ("volatile_cache", json!(controller.volatile_cache)),
            ("write_zeroes", json!(controller.write_zeroes)),
            ("deallocate", json!(controller.deallocate)),
            ("shadow_doorbells", json!(controller.shadow_doorbells)),
        ]);
        let namespaces = namespaces.iter().map(|namespace| {
            let block = u64::from(namespace.block_size);
            let size = namespace.blocks.saturating_mul(block);
            let kind = ["nvm", "key-value", "zoned"].get(usize::from(namespace.command_set));
            Facts(vec![
                ("namespace", json!(namespace.id)),
                (
                    "size",
                    if self.json { json!(size) } else { json!(BinaryBytes(size).to_string()) },
                ),
                ("block_bytes", json!(block)),
                ("metadata_bytes", json!(namespace.metadata_size)),
                ("write_granularity_bytes", json!(block * u64::from(namespace.write_granularity))),
                ("command_set", json!(kind.unwrap_or(&"unknown"))),
                ("write_protected", json!(namespace.write_protected)),
            ])
        });
        let mut output = Output::new();
        if self.json {
            let mut object = facts.object();
            object.insert("namespaces".into(), namespaces.map(|facts| facts.object()).collect());
            output.json(&object)?;
        } else {
            facts.print(&mut output)?;
            for namespace in namespaces {
                output.line("")?;
                namespace.print(&mut output)?;
            }
        }
        output.flush()
    }
}

impl Smart {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let health = admin::health(&self.controller.locator()?)?;
        let count = |count: u128| json!(u64::try_from(count).unwrap_or(u64::MAX));
        let facts = Facts(vec![
            ("warnings", health.warnings().collect()),
            ("temperature_celsius", json!(i32::from(health.temperature) - 273)),
            ("available_spare_percent", json!(health.available_spare)),
            ("spare_threshold_percent", json!(health.spare_threshold)),
            ("life_used_percent", json!(health.percentage_used)),
            ("bytes_read", count(health.bytes_read)),
            ("bytes_written", count(health.bytes_written)),
            ("reads", count(health.reads)),
            ("writes", count(health.writes)),
            ("power_cycles", count(health.power_cycles)),
            ("power_on_hours", count(health.power_on_hours)),
            ("unsafe_shutdowns", count(health.unsafe_shutdowns)),
            ("media_errors", count(health.media_errors)),
            ("logged_errors", count(health.logged_errors)),
        ]);
        let mut output = Output::new();
        if self.json { output.json(&facts.object()) } else { facts.print(&mut output) }?;
        output.flush()
    }
}
