//! `barelog nvme list`

use barelog_nvme::admin::PciFunction;
use serde::Serialize;

use super::{drive, usage};
use crate::output::{Output, note, printable};

/// List this machine's NVMe controllers, without touching any
#[derive(clap::Args)]
pub(super) struct List {
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    address: String,
    pci_id: String,
    driver: Option<String>,
    iommu_group: Option<u32>,
    /// Known only while the kernel's driver has it.
    model: Option<String>,
    block_devices: Vec<String>,
    uses: Vec<String>,
}

impl From<PciFunction> for Row {
    fn from(function: PciFunction) -> Self {
        Self {
            pci_id: format!("{:04x}:{:04x}", function.vendor, function.device),
            model: drive::kernel_folder(&function)
                .and_then(|folder| drive::value(folder.join("model"))),
            block_devices: drive::disks(&function).iter().map(|disk| drive::name(disk)).collect(),
            uses: usage::known_uses(&function),
            iommu_group: function.group,
            address: function.address,
            driver: function.driver,
        }
    }
}

impl List {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let rows: Vec<_> = PciFunction::controllers().into_iter().map(Row::from).collect();
        let mut output = Output::new();
        if self.json {
            output.json(&rows)?;
        } else if rows.is_empty() {
            note("this machine has no NVMe controller");
        } else {
            output.line(format_args!(
                "{:14}{:11}{:10}{:7}drive",
                "address", "id", "driver", "group"
            ))?;
            for Row { address, pci_id, driver, iommu_group, model, block_devices, uses } in rows {
                let driver = driver.unwrap_or("none".into());
                let group = iommu_group.map_or("none".into(), |group| group.to_string());
                let bound =
                    (driver == PciFunction::VFIO_DRIVER).then(|| format!("vfio://{address}"));
                let about: Vec<_> =
                    bound.into_iter().chain(model).chain(block_devices).chain(uses).collect();
                let about = printable(&about.join(", "));
                output.line(format_args!("{address:13} {pci_id:11}{driver:9} {group:7}{about}"))?;
            }
        }
        output.flush()
    }
}
