package barelog

import "context"

// A Receipt gives the outcome of a record that a [Producer] has taken. Receipts get their outcomes
// in the order of their records. One is cheap to copy, and may be dropped. The zero Receipt, which
// Send returns with an error, has no outcome to give.
type Receipt struct {
	outcomes *outcomes
	index    int
}

// Done returns a channel that is closed once the record has its outcome.
func (r Receipt) Done() <-chan struct{} { return r.outcomes.done }

// Wait returns the record's offset once a quorum has it durably, or its error. If ctx ends first,
// the error matches [ErrUnknownOutcome], the record is still sent, and Wait may be called again.
func (r Receipt) Wait(ctx context.Context) (uint64, error) {
	if !await(ctx, r.outcomes.done) {
		return 0, canceled(ctx).unknownIf(true)
	}
	index, parts := r.index, r.outcomes.parts
	for index >= parts[0].count {
		index, parts = index-parts[0].count, parts[1:]
	}
	if parts[0].err != nil {
		return 0, parts[0].err
	}
	return parts[0].offset + uint64(index), nil
}

// outcomes is kept once for a whole batch. Receipts read it only after done is closed.
type outcomes struct {
	done    chan struct{}
	missing int    // how many records have no outcome yet
	parts   []part // several only if a server has found the batch too large
}

type part struct {
	count  int
	offset uint64
	err    error
}

// resolve gives the next records their outcome.
func (o *outcomes) resolve(p part) {
	o.parts = append(o.parts, p)
	if o.missing -= p.count; o.missing == 0 {
		close(o.done)
	}
}

// await reports whether done is closed before ctx ends. If both have happened, done wins.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
