package barelog

import (
	"context"
	"sync"
	"time"
)

// linger is how long a batch that is not full waits for more records, while others are in flight.
const linger = 2 * time.Millisecond

// A buffer holds the records that a producer has taken and not yet sent, within its bound on memory.
// Any goroutine adds, and the sender takes.
type buffer struct {
	capacity int
	changed  chan struct{} // tells the sender of a new batch, or of the close

	mu      sync.Mutex
	batches []*batch      // all but the last are full
	due     time.Time     // when the last has lingered enough
	used    int           // the bytes of all records that have no outcome, those in flight too
	room    chan struct{} // closed when waiting callers should look again; nil if none waits
	last    Receipt
	closed  bool
	failure *Error
}

func newBuffer(capacity int) *buffer {
	return &buffer{capacity: capacity, changed: make(chan struct{}, 1)}
}

func (b *buffer) add(ctx context.Context, record []byte) (Receipt, error) {
	for ctx.Err() == nil {
		receipt, room, err := b.tryAdd(record)
		if room == nil {
			return receipt, err
		}
		await(ctx, room)
	}
	return Receipt{}, canceled(ctx)
}

// tryAdd takes the record, refuses it, or returns a channel to wait on. A record that is larger than
// the buffer waits until that is empty.
func (b *buffer) tryAdd(record []byte) (Receipt, <-chan struct{}, error) {
	size := lengthSize + len(record)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.failure != nil:
		return Receipt{}, nil, b.failure.consequence()
	case b.closed:
		return Receipt{}, nil, errorf(ErrClosed, "the producer is closed; make a new one")
	case b.used > 0 && size > b.capacity-b.used:
		if b.room == nil {
			b.room = make(chan struct{})
		}
		return Receipt{}, b.room, nil
	}
	if n := len(b.batches); n == 0 || len(b.batches[n-1].body)+size > batchBytes {
		b.batches, b.due = append(b.batches, newBatch(size)), time.Now().Add(linger)
		b.wakeSender()
	}
	b.used += size
	b.last = b.batches[len(b.batches)-1].add(record)
	return b.last, nil, nil
}

// take returns the next batch. If that lingers, take returns how much longer instead. drained says
// that no batch will come any more.
func (b *buffer) take(lingers bool) (next *batch, wait time.Duration, drained bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.batches) == 0 {
		return nil, 0, b.closed
	}
	next = b.batches[0]
	if lingers && !b.closed && len(b.batches) == 1 && len(next.body) < batchBytes {
		if wait = time.Until(b.due); wait > 0 {
			return nil, wait, false
		}
	}
	b.batches[0] = nil
	b.batches = b.batches[1:]
	return next, 0, false
}

// release gives back the room of records that have their outcome.
func (b *buffer) release(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= size
	b.wakeCallers()
}

func (b *buffer) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.wakeSender()
	b.wakeCallers()
}

// fail refuses all further records, and returns the batches that were not taken.
func (b *buffer) fail(err *Error) []*batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	unsent := b.batches
	b.batches, b.failure = nil, err
	b.wakeCallers()
	return unsent
}

// lastReceipt returns the receipt of the latest record, if there is one.
func (b *buffer) lastReceipt() (Receipt, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last, b.last.outcomes != nil
}

// err returns the error of the first record that has failed, if any has.
func (b *buffer) err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure == nil {
		return nil
	}
	return b.failure
}

func (b *buffer) wakeSender() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

func (b *buffer) wakeCallers() {
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
}
