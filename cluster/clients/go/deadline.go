package barelog

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 10 * time.Millisecond
	// maxBackoff is short beside an election, so that a new primary is found soon after it has won.
	maxBackoff = 200 * time.Millisecond
	// retryMargin is the end of a call, in which no retry begins. One that is cut off would turn
	// "not stored" into "unknown".
	retryMargin = 250 * time.Millisecond
)

type lastRetryKey struct{}

// beginCall returns the context of one call, which has a deadline and knows when retries must stop.
// The steps of a call share both.
func beginCall(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if ctx.Value(lastRetryKey{}) != nil {
		return ctx, func() {}
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(timeout)
	}
	margin := min(retryMargin, time.Until(deadline)/4)
	return context.WithDeadline(context.WithValue(ctx, lastRetryKey{}, deadline.Add(-margin)), deadline)
}

// retryTime is for how long the call may still begin retries.
func retryTime(ctx context.Context) time.Duration {
	last, ok := ctx.Value(lastRetryKey{}).(time.Time)
	if !ok || ctx.Err() != nil {
		return 0
	}
	return max(0, time.Until(last))
}

// A backoff spaces a call's passes. The zero value is ready to use.
type backoff struct{ limit time.Duration }

// sleep pauses, and reports whether there is time for another try.
func (b *backoff) sleep(ctx context.Context) bool {
	b.limit = min(max(2*b.limit, firstBackoff), maxBackoff)
	select {
	case <-time.After(min(b.limit/2+rand.N(b.limit/2), retryTime(ctx))):
	case <-ctx.Done():
	}
	return retryTime(ctx) > 0
}

// outOfTime is the error of a call that would have tried again after err.
func outOfTime(ctx context.Context, err *Error) *Error {
	if ctx.Err() == context.Canceled {
		return canceled(ctx).unknownIf(err.unknown)
	}
	return err.because(context.DeadlineExceeded)
}
