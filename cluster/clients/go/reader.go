package barelog

import (
	"context"
	"time"
)

const (
	pageBytes = 4 << 20
	longPoll  = 20 * time.Second
)

// A reader fetches one page of records after another, ahead of its consumer.
type reader struct {
	pages chan []Record // none is empty
	err   error         // why pages is closed
	stop  context.CancelFunc
}

func startReader(t target, start Start) *reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{pages: make(chan []Record, 1), stop: stop}
	go func() {
		defer stop()
		defer close(r.pages)
		r.err = r.run(ctx, t, start)
	}()
	return r
}

func (r *reader) run(ctx context.Context, t target, start Start) error {
	for ctx.Err() == nil {
		page, err := fetch(ctx, t, FetchOptions{Start: start, MaxBytes: pageBytes, Wait: longPoll})
		switch {
		case err != nil && !isTransient(err):
			return err
		case err != nil:
			select {
			case <-time.After(maxBackoff):
			case <-ctx.Done():
			}
		case len(page.Records) > 0:
			start = AtOffset(page.NextOffset)
			select {
			case r.pages <- page.Records:
			case <-ctx.Done():
			}
		}
	}
	return canceled(ctx)
}

// close returns once the reader has ended.
func (r *reader) close() {
	r.stop()
	for range r.pages {
	}
}

// isTransient reports whether a call has failed only because no node served it.
func isTransient(err error) bool {
	switch failure(err).Kind {
	case ErrUnreachable, ErrUnavailable, ErrBusy:
		return true
	}
	return false
}
