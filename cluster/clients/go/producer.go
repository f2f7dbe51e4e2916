package barelog

import (
	"cmp"
	"context"
	"time"
)

// ProducerConfig holds a [Producer]'s settings. A field that is zero takes its default.
type ProducerConfig struct {
	// BufferBytes is how many bytes of records may await their outcomes before Send waits. The
	// default is 32 MiB.
	BufferBytes int
	// Timeout is how long the oldest record is tried before it fails. The default is the client's.
	Timeout time.Duration
}

// A Producer stores records in one partition, each once and in the order of [Producer.Send], also
// across failovers. It sends them in batches, of which many are in flight. Other writers' records
// may fall between those. It is safe for concurrent use.
//
// The first record that fails ends the producer, and all later ones fail too. So the partition has
// its records up to some point, and none after it. That point lies among the records whose outcome
// is unknown, if there are any.
type Producer struct {
	buffer *buffer
	abort  context.CancelCauseFunc
	done   chan struct{}
}

// NewProducer starts a producer, which the caller must close. Its first record makes the partition
// if there is none.
func (p *Partition) NewProducer(config ProducerConfig) (*Producer, error) {
	t := p.target()
	if t.invalid != nil {
		return nil, t.invalid
	}
	if config.BufferBytes < 0 || config.Timeout < 0 {
		return nil, errorf(ErrInvalid, "a setting of the producer is negative; leave it zero for its default")
	}
	t.timeout = timeoutOr(config.Timeout, t.timeout)
	ctx, abort := context.WithCancelCause(context.Background())
	producer := &Producer{
		buffer: newBuffer(cmp.Or(config.BufferBytes, 32<<20)),
		abort:  abort,
		done:   make(chan struct{}),
	}
	go func() {
		defer abort(nil)
		defer close(producer.done)
		newSender(t, producer.buffer).run(ctx)
	}()
	return producer, nil
}

// Send takes a copy of a record, and waits only while the buffer is full. ctx bounds that wait, and
// has no hold on a record that is taken. After an error the record is not stored.
func (p *Producer) Send(ctx context.Context, record []byte) (Receipt, error) {
	if err := checkSize(uint64(len(record))); err != nil {
		return Receipt{}, err
	}
	return p.buffer.add(ctx, record)
}

// Flush waits until all records so far are stored, or returns the error of the first that is not.
// If ctx ends first, the error matches [ErrUnknownOutcome], and the records are still sent.
func (p *Producer) Flush(ctx context.Context) error {
	last, ok := p.buffer.lastReceipt()
	if !ok {
		return nil
	}
	if !await(ctx, last.Done()) {
		return canceled(ctx).unknownIf(true)
	}
	if _, err := last.Wait(ctx); err != nil {
		return p.buffer.err()
	}
	return nil
}

// Close flushes, and ends the producer's session. If ctx ends first, it gives up the records that
// are left. Either way every receipt has its outcome when Close returns, and the error is that of
// the first record that has failed.
func (p *Producer) Close(ctx context.Context) error {
	p.buffer.close()
	if !await(ctx, p.done) {
		p.abort(ctx.Err())
		<-p.done
	}
	return p.buffer.err()
}
