package barelog

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

const (
	maxWait       = 30 * time.Second
	maxFetchBytes = 8 << 20
)

// A Start is where reading begins. The zero value is the first record that is kept.
type Start struct {
	kind  startKind
	value uint64
}

type startKind int

const (
	startFirst startKind = iota
	startOffset
	startTime
	startEnd
)

// AtOffset begins at an offset. Reading one that was trimmed fails with [ErrTrimmed].
func AtOffset(offset uint64) Start { return Start{startOffset, offset} }

// AtTime begins at the first record that is not older than t, or else at the end.
func AtTime(t time.Time) Start {
	if t.Before(time.Unix(0, 0)) {
		return Start{startTime, 0}
	}
	return Start{startTime, uint64(t.Add(time.Microsecond - 1).UnixMicro())}
}

// AtEnd begins at the next record that is appended.
func AtEnd() Start { return Start{kind: startEnd} }

// FetchOptions says which records to fetch. The zero value is up to 1 MiB from the first.
type FetchOptions struct {
	// Start is where to begin.
	Start Start
	// Count, unless it is zero, is the most records to return.
	Count int
	// MaxBytes ends the range at so much payload, though never before its first record. The default
	// is 1 MiB, and it is cut to 8 MiB.
	MaxBytes int
	// Wait is how long to wait for a record at the partition's end. It is cut to 30 s. A context's
	// deadline should leave room for it.
	Wait time.Duration
}

// Get returns the bytes of the record at offset, or [ErrNoRecord] if there is none yet.
func (p *Partition) Get(ctx context.Context, offset uint64) ([]byte, error) {
	t := p.target()
	return t.send(ctx, t.request(http.MethodGet, "/records/"+strconv.FormatUint(offset, 10), harmless))
}

// Fetch reads a range of records.
func (p *Partition) Fetch(ctx context.Context, options FetchOptions) (Range, error) {
	return fetch(ctx, p.target(), options)
}

func fetch(ctx context.Context, t target, options FetchOptions) (Range, error) {
	if options.Count < 0 || options.MaxBytes < 0 || options.Wait < 0 {
		return Range{}, errorf(ErrInvalid, "an option of the fetch is negative; leave it zero for its default")
	}
	wait := min(options.Wait, maxWait)
	ctx, cancel := beginCall(ctx, t.timeout+wait)
	defer cancel()

	req := t.request(http.MethodGet, "/records", harmless)
	req.accept = recordsType
	switch start := options.Start; start.kind {
	case startOffset:
		req = req.withUint("from", start.value)
	case startTime:
		req = req.withUint("since", start.value)
	case startEnd:
		info, err := askInfo(ctx, t, t.request(http.MethodGet, "", harmless))
		if err != nil {
			return Range{}, err
		}
		req = req.withUint("from", info.NextOffset)
	}
	if options.Count > 0 {
		req = req.withUint("count", uint64(options.Count))
	}
	if options.MaxBytes > 0 {
		req = req.withUint("max_bytes", uint64(min(options.MaxBytes, maxFetchBytes)))
	}
	if wait > 0 {
		req.pollUntil = time.Now().Add(wait)
	}
	body, err := t.send(ctx, req)
	if err != nil {
		return Range{}, err
	}
	r, ok := decodeRange(body)
	if !ok {
		return Range{}, unreadable(req, "it is no range of records")
	}
	return r, nil
}
