package main

import (
	"context"
	"sync"

	"barelog"
)

// consuming is the current consumer.
type consuming struct {
	mu       sync.Mutex
	consumer *barelog.Consumer
}

func (s *consuming) perform(ctx context.Context, p *barelog.Partition, c *call) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.Op {
	case "consumer":
		consumer, err := p.NewConsumer(ctx, barelog.ConsumerConfig{
			Name: c.Name, Start: c.start(), Timeout: c.DeadlineMS.millis(),
		})
		if err != nil {
			return nil, err
		}
		if s.consumer != nil {
			s.consumer.Close()
		}
		s.consumer = consumer
		return nil, nil
	case "consume":
		var records []barelog.Record
		for range c.Count {
			record, err := s.consumer.Next(ctx)
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
		return showRecords(records), nil
	case "consumer_position":
		return s.consumer.Position(), nil
	case "commit":
		return nil, s.consumer.Commit(ctx)
	default:
		return nil, s.consumer.Close()
	}
}
