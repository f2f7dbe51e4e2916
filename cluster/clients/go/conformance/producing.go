package main

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"barelog"
)

// producing is the current producer, and the outcomes of its records.
type producing struct {
	mu       sync.Mutex
	producer *barelog.Producer
	sent     uint32
	receipts []barelog.Receipt // those that are in no run yet
	runs     []run
}

// A run is records with consecutive offsets, or with like errors.
type run struct {
	Count   uint64 `json:"count"`
	Offset  any    `json:"offset,omitempty"`
	Kind    any    `json:"kind,omitempty"`
	Unknown any    `json:"unknown,omitempty"`
}

func (p *producing) perform(ctx context.Context, partition *barelog.Partition, c *call) (any, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch c.Op {
	case "producer":
		producer, err := partition.NewProducer(barelog.ProducerConfig{
			BufferBytes: int(c.BufferBytes), Timeout: c.DeadlineMS.millis(),
		})
		p.producer, p.sent, p.receipts, p.runs = producer, 0, nil, []run{}
		return nil, err
	case "produce":
		return c.Count, p.produce(ctx, int(c.Count), int(c.Size))
	case "outcomes":
		// A failure shows in the runs.
		if err := p.producer.Flush(ctx); err != nil && ctx.Err() != nil {
			return nil, err
		}
		p.fold(ctx)
		return slices.Clone(p.runs), nil
	case "flush":
		return nil, p.producer.Flush(ctx)
	default:
		return nil, p.producer.Close(ctx)
	}
}

func (p *producing) produce(ctx context.Context, count, size int) error {
	record := make([]byte, size)
	for range count {
		binary.BigEndian.PutUint32(record, p.sent)
		receipt, err := p.producer.Send(ctx, record)
		if err != nil {
			return err
		}
		p.receipts = append(p.receipts, receipt)
		if p.sent++; p.sent%1024 == 0 {
			p.fold(ctx)
		}
	}
	return nil
}

// fold moves the outcomes that are known into the runs.
func (p *producing) fold(ctx context.Context) {
	for ; len(p.receipts) > 0; p.receipts = p.receipts[1:] {
		select {
		case <-p.receipts[0].Done():
			p.note(p.receipts[0].Wait(ctx))
		default:
			return
		}
	}
}

func (p *producing) note(offset uint64, err error) {
	var none run
	last := &none
	if len(p.runs) > 0 {
		last = &p.runs[len(p.runs)-1]
	}
	if err == nil {
		if first, ok := last.Offset.(uint64); ok && first+last.Count == offset {
			last.Count++
		} else {
			p.runs = append(p.runs, run{Count: 1, Offset: offset})
		}
	} else if shown := showError(err); last.Kind == shown["kind"] && last.Unknown == shown["unknown"] {
		last.Count++
	} else {
		p.runs = append(p.runs, run{Count: 1, Kind: shown["kind"], Unknown: shown["unknown"]})
	}
}
