//! What depends on the kernel's release, because no trial can find it out without harm.

use crate::backend::sysfs::value;

/// The first release that is known to have neither of the faults below. Some earlier ones have one
/// or the other mended, but their numbers do not tell.
const SOUND_RELEASE: (u32, u32) = (6, 12);

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// Linux 6.1 can crash when it polls for a command that has just completed.
    pub(super) polls_safely: bool,
    /// Some releases report success for a command that they could not send, because the
    /// controller was disabled.
    pub(super) reports_unsent_commands: bool,
}

impl Kernel {
    pub(super) fn running() -> Self {
        let is_sound =
            value("/proc/sys/kernel/osrelease").is_some_and(|release| is_sound(&release));
        Self { polls_safely: is_sound, reports_unsent_commands: is_sound }
    }
}

fn is_sound(release: &str) -> bool {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
    numbers.next().flatten().zip(numbers.next().flatten()) >= Some(SOUND_RELEASE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_trusted_only_if_its_release_is_known_and_late_enough() {
        for release in ["6.12.0\n", "6.14.0-15-generic", "7.0-rc1"] {
            assert!(is_sound(release), "{release}");
        }
        for release in ["6.1.0-59-amd64", "6.8.12", "5.19.17", "6", ""] {
            assert!(!is_sound(release), "{release}");
        }
    }
}
