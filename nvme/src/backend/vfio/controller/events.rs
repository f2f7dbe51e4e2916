//! Watches a running controller: its status, and its asynchronous events.

use super::Controller;
use super::device::optional;
use crate::backend::vfio::spec::DATA_SIZE;
use crate::backend::vfio::spec::entry::{CHANGED_NAMESPACES_LOG, HEALTH_LOG};
use crate::backend::vfio::spec::health::HEALTH_SIZE;

/// The names of the event types.
const TYPES: [&str; 8] =
    ["error", "health", "notice", "immediate", "one-shot", "reserved", "command set", "vendor"];

impl Controller {
    /// Notices a fatal status, a removal or an event, and deals with it.
    pub(in crate::backend::vfio) fn tend(&mut self) {
        // `ask` has recovered from any trouble, and nobody waits for the error.
        let event = self.ask(|device| {
            device.power.check()?;
            device.admin.reap()?;
            Ok(device.admin.take_event())
        });
        // A controller that refuses the request is not asked again until its next reset.
        if let Ok(Some(Ok(event))) = event {
            self.handle(event);
        }
    }

    /// Reads the event's log, since the controller reports no more of its type until then.
    fn handle(&mut self, event: u32) {
        let (kind, detail, log) =
            (TYPES[event as usize & 7], (event >> 8) as u8, (event >> 16) as u8);
        let mut warnings = Vec::new();
        let _ = self.ask(|device| {
            match log {
                0 => {}
                HEALTH_LOG => {
                    warnings.extend(optional(device.health())?.iter().flat_map(|h| h.warnings()))
                }
                CHANGED_NAMESPACES_LOG => drop(optional(device.log(log, DATA_SIZE))?),
                _ => drop(optional(device.log(log, HEALTH_SIZE))?),
            }
            device.admin.request_event();
            Ok(())
        });
        tracing::warn!(
            controller = self.name,
            kind,
            detail,
            ?warnings,
            "the controller reports an event"
        );
        if log == CHANGED_NAMESPACES_LOG {
            for queue in self.members.keys().copied().collect::<Vec<_>>() {
                if self.is_open(queue) && !self.has_same_namespace(queue) {
                    self.retire(queue);
                    self.cache.lose();
                }
            }
        }
    }
}
