//! `barelog nvme bind` and `unbind`

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::path::Path;
use std::process;

use anyhow::{Context, bail, ensure};
use barelog_nvme::admin::PciFunction;
use rustix::io::Errno;

use super::controller::Controller;
use super::usage;
use crate::output::note;

const KERNEL_DRIVER: &str = "nvme";

/// Take a drive from the kernel, for vfio://; it stays so until `unbind` or a restart
#[derive(clap::Args)]
pub(super) struct Bind {
    #[command(flatten)]
    controller: Controller,
    /// Let this user, a name or a number, open the drive
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
}

/// Give a drive back to the kernel
#[derive(clap::Args)]
pub(super) struct Unbind {
    #[command(flatten)]
    controller: Controller,
}

impl Bind {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let function = self.controller.function()?;
        let (address, isolation) = (&function.address, function.isolated_group());
        // A group of several drives becomes viable only as they are bound one after the other.
        let Some(group) = function.group else { return Ok(isolation.map(drop)?) };
        let owner = self.owner.as_deref().map(user_id).transpose()?;
        require_root("bind")?;
        if function.driver.as_deref() != Some(PciFunction::VFIO_DRIVER) {
            let untouched = || format!("{address} is left as it is; release it first");
            let uses = usage::known_uses(&function);
            ensure!(uses.is_empty(), "{}; {}", uses.join(", "), untouched());
            let _claims =
                usage::claim(&function).map_err(|why| anyhow::anyhow!("{why}; {}", untouched()))?;
            switch(&function, PciFunction::VFIO_DRIVER)?;
        }
        if owner.is_some() {
            let node = format!("/dev/vfio/{group}");
            chown(&node, owner, None)
                .with_context(|| format!("cannot change the owner of {node}"))?;
        }
        note(format_args!("{address} is bound to vfio-pci; name it as vfio://{address}"));
        if let Err(obstacle) = isolation {
            note(format_args!("it cannot be opened yet: {obstacle}"));
        }
        Ok(())
    }
}

impl Unbind {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let function = self.controller.function()?;
        let address = &function.address;
        if function.driver.as_deref() != Some(KERNEL_DRIVER) {
            require_root("unbind")?;
            // Unbinding would halt a store on the drive, and the kernel's driver cannot have it
            // while another drive of its group is open.
            let node = function.group.map(|group| File::open(format!("/dev/vfio/{group}")));
            if let Some(Err(error)) = &node
                && Errno::from_io_error(error) == Some(Errno::BUSY)
            {
                bail!(
                    "{address}, or a device of its IOMMU group, is open in another process; close it there first"
                );
            }
            drop(node);
            switch(&function, KERNEL_DRIVER)?;
        }
        note(format_args!("{address} is bound to the kernel's nvme driver"));
        Ok(())
    }
}

fn require_root(verb: &str) -> anyhow::Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "only root can {verb} a drive; run this with sudo"
    );
    Ok(())
}

fn user_id(user: &str) -> anyhow::Result<u32> {
    let named = || Some(nix::unistd::User::from_name(user).ok()??.uid.as_raw());
    user.parse().ok().or_else(named).with_context(|| format!("there is no user {user:?}"))
}

/// Binds the function to `driver`, or else leaves it with the one that it had.
fn switch(function: &PciFunction, driver: &str) -> anyhow::Result<()> {
    let is_loaded = || Path::new("/sys/bus/pci/drivers").join(driver).exists();
    if !is_loaded() {
        // Whatever goes wrong here shows as a driver that is still missing.
        let _ = process::Command::new("modprobe").arg(driver).output();
        ensure!(
            is_loaded(),
            "the kernel has no {driver} driver loaded, and `modprobe {driver}` failed"
        );
    }
    attach(function, driver).inspect_err(|_| {
        if let Err(error) = function.driver.as_ref().map_or(Ok(()), |old| attach(function, old)) {
            note(format_args!("{error:#}"));
        }
    })
}

fn attach(function: &PciFunction, driver: &str) -> anyhow::Result<()> {
    let (folder, address) = (function.folder(), &function.address);
    let write = |path: &Path, text: &str| {
        fs::write(path, format!("{text}\n")).with_context(|| format!("cannot write to {path:?}"))
    };
    // Only VFIO needs the override: the kernel's driver matches by class.
    let preference = if driver == PciFunction::VFIO_DRIVER { driver } else { "" };
    write(&folder.join("driver_override"), preference)?;
    if folder.join("driver").exists() {
        write(&folder.join("driver/unbind"), address)?;
    }
    write(&Path::new("/sys/bus/pci/drivers").join(driver).join("bind"), address)
        .with_context(|| format!("{driver} did not take {address}; dmesg may say why"))
}
