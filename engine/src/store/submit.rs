//! Admits a submission from any thread.

use super::backpressure::Backpressure;
use super::handle::Handle;
use super::token::Token;
use crate::Result;
use crate::write::Step;

impl Handle {
    /// Bodies are copied, compressed and checksummed outside the lock.
    pub(super) fn submit_steps(
        &self,
        steps: &mut [Step],
        mut backpressure: Backpressure,
        last: Option<&mut u64>,
    ) -> Result<Token> {
        let (shared, mut loan) = (&self.shared, None);
        if steps
            .iter()
            .filter_map(Step::share)
            .any(|share| share.encoded >= self.body_threshold && share.body.is_none())
        {
            let (unfilled, lent) = shared.admit(&mut backpressure, |core| core.lend(steps))?.0;
            unfilled.fill(steps);
            (loan, backpressure) = (Some(lent), backpressure.out_of_line());
        }
        let admitted = shared.admit(&mut backpressure, |core| core.submit_steps(steps));
        let submitted = admitted.map(|(token, state)| Token::issue(state, token, last));
        if submitted.is_err() && loan.is_some() {
            // Others may be waiting for this memory.
            steps.iter_mut().for_each(Step::drop_body);
            drop(loan);
            shared.lock().announce_room();
        }
        submitted
    }
}
