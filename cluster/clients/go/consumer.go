package barelog

import (
	"context"
	"iter"
	"sync/atomic"
	"time"
)

// ConsumerConfig holds a [Consumer]'s settings. The zero value reads from the first record that is
// kept, and stores no position.
type ConsumerConfig struct {
	// Name is what Commit stores the position under. The consumer begins at the position that is
	// stored under it, if there is one.
	Name string
	// Start is where it begins otherwise.
	Start Start
	// Timeout replaces the client's for this consumer's calls. It does not bound the wait for records.
	Timeout time.Duration
}

// A Consumer gives a partition's records in order, each once, and waits at the end for more. It
// reads up to 12 MiB ahead, and waits for as long as the cluster is away. It ends with an error if
// its next record is trimmed or lost, or the partition is deleted.
//
// One goroutine may use it at a time, but any may close it.
type Consumer struct {
	reader    *reader
	committer *committer // nil if it has no name
	page      []Record
	position  uint64
	closed    atomic.Bool
}

// NewConsumer starts a consumer, which the caller must close. ctx bounds only the start.
func (p *Partition) NewConsumer(ctx context.Context, config ConsumerConfig) (*Consumer, error) {
	if config.Timeout < 0 {
		return nil, errorf(ErrInvalid, "the consumer's timeout is negative; leave it zero for its default")
	}
	t := p.target()
	t.timeout = timeoutOr(config.Timeout, t.timeout)
	ctx, cancel := beginCall(ctx, t.timeout)
	defer cancel()
	details, err := askDetails(ctx, t)
	if err != nil {
		return nil, err
	}
	t.id = details.ID

	c, start := &Consumer{position: details.FirstOffset}, config.Start
	if config.Name != "" {
		if c.committer, err = newCommitter(t, config.Name, details.Positions); err != nil {
			return nil, err
		}
		if c.committer.confirmed != NoPosition {
			start = AtOffset(c.committer.confirmed)
		}
	}
	switch start.kind {
	case startEnd:
		start = AtOffset(details.NextOffset)
	case startTime:
		found, err := fetch(ctx, t, FetchOptions{Start: start, Count: 1})
		if err != nil {
			return nil, err
		}
		start = AtOffset(found.NextOffset - uint64(len(found.Records)))
	}
	if start.kind == startOffset {
		c.position = start.value
	}
	c.reader = startReader(t, start)
	return c, nil
}

// Next waits for the next record. If ctx ends first, no record is lost, and it may be called again.
func (c *Consumer) Next(ctx context.Context) (Record, error) {
	if err := c.fill(ctx); err != nil {
		return Record{}, err
	}
	record := c.page[0]
	c.page, c.position = c.page[1:], record.Offset+1
	return record, nil
}

// Records iterates over the records as [Consumer.Next] gives them, and ends only after an error. A
// loop that is left loses no record: the next one goes on from there.
func (c *Consumer) Records(ctx context.Context) iter.Seq2[Record, error] {
	return untilError(ctx, c.Next)
}

// Batches is like [Consumer.Records], but gives all records that are at hand together, at least one.
// That suits a program that commits after each.
func (c *Consumer) Batches(ctx context.Context) iter.Seq2[[]Record, error] {
	return untilError(ctx, c.nextBatch)
}

// Position returns the offset after the last record that the consumer has given.
func (c *Consumer) Position() uint64 { return c.position }

// Commit stores the consumer's position under its name, so that the next consumer of that name goes
// on from there. It fails with [ErrWrongPosition] if anyone else has changed the stored one. It is
// safe to call again after any error.
func (c *Consumer) Commit(ctx context.Context) error {
	if c.committer == nil {
		return errorf(ErrInvalid, "the consumer has no name to store its position under; set ConsumerConfig.Name")
	}
	return c.committer.commit(ctx, c.position)
}

// Close stops reading, so that a wait for records fails with [ErrClosed]. It does not commit, and
// Commit still works afterwards. The error is always nil.
func (c *Consumer) Close() error {
	c.closed.Store(true)
	c.reader.close()
	return nil
}

func (c *Consumer) nextBatch(ctx context.Context) ([]Record, error) {
	if err := c.fill(ctx); err != nil {
		return nil, err
	}
	records := c.page
	c.page, c.position = nil, records[len(records)-1].Offset+1
	return records, nil
}

// fill waits until the page has a record.
func (c *Consumer) fill(ctx context.Context) error {
	if len(c.page) == 0 {
		select {
		case c.page = <-c.reader.pages:
		case <-ctx.Done():
		}
	}
	switch {
	case c.closed.Load():
		return errorf(ErrClosed, "the consumer is closed; make a new one")
	case ctx.Err() != nil:
		return canceled(ctx)
	case len(c.page) == 0:
		return c.reader.err
	}
	return nil
}

func untilError[T any](ctx context.Context, next func(context.Context) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			value, err := next(ctx)
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}
