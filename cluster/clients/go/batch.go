package barelog

import (
	"encoding/binary"
	"net/http"
	"sync"
)

// batchBytes bounds a batch, unless it has one record. Even empty records then stay within
// MaxBatchRecords.
const batchBytes = 256 << 10

var slabs = sync.Pool{New: func() any { return new([batchBytes]byte) }}

// A batch is records that travel in one append.
type batch struct {
	body     []byte            // each record's length and bytes
	slab     *[batchBytes]byte // the memory of body, if that goes back to slabs
	count    int
	outcomes *outcomes
	doubtful bool // an attempt under its present session and number may have taken effect
}

// newBatch returns an empty batch, whose first record takes size bytes.
func newBatch(size int) *batch {
	b := &batch{outcomes: &outcomes{done: make(chan struct{})}}
	if size <= batchBytes {
		b.slab = slabs.Get().(*[batchBytes]byte)
		b.body = b.slab[:0]
	} else {
		b.body = make([]byte, 0, size)
	}
	return b
}

func (b *batch) add(record []byte) Receipt {
	b.body = appendFramed(b.body, record)
	b.count++
	b.outcomes.missing++
	return Receipt{b.outcomes, b.count - 1}
}

func (b *batch) request(t target) request {
	// Without a batch's framing, one record may be as large as the server's limit.
	if b.count == 1 {
		return t.request(http.MethodPost, "/records", guarded).withBody(recordType, b.body[lengthSize:])
	}
	return t.request(http.MethodPost, "/batches", guarded).withBody(recordsType, b.body)
}

// split returns b as batches of at most limit bytes, or of one record.
func (b *batch) split(limit int) []*batch {
	if len(b.body) <= limit {
		return []*batch{b}
	}
	var parts []*batch
	for rest := b.body; len(rest) > 0; {
		size, count := 0, 0
		for size < len(rest) {
			end := size + lengthSize + int(binary.BigEndian.Uint32(rest[size:]))
			if count > 0 && end > limit {
				break
			}
			size, count = end, count+1
		}
		// The parts share the slab, so it is left to the collector.
		parts = append(parts, &batch{body: rest[:size], count: count, outcomes: b.outcomes})
		rest = rest[size:]
	}
	return parts
}

// resolve gives the records their outcome. No attempt of b may be running.
func (b *batch) resolve(offset uint64, err error) {
	b.outcomes.resolve(part{b.count, offset, err})
	if b.slab != nil {
		slabs.Put(b.slab)
	}
	b.body, b.slab = nil, nil
}
