package main

import (
	"context"
	"errors"
	"log"
	"sync/atomic"

	"barelog"
)

// An adapter holds what later calls use.
type adapter struct {
	client    atomic.Pointer[barelog.Client]
	producing producing
	consuming consuming
}

func (a *adapter) perform(ctx context.Context, c *call) (any, error) {
	client := a.client.Load()
	switch c.Op {
	case "cancel":
		return nil, nil
	case "open":
		opened, err := barelog.NewClient(c.Roster, c.config())
		if err == nil {
			a.client.Store(opened)
		}
		return nil, err
	case "close":
		return nil, client.Close()
	case "ping":
		return nil, client.Ping(ctx)
	case "status":
		return client.Status(ctx)
	case "overview":
		return client.Overview(ctx)
	case "members":
		return client.Members(ctx)
	case "list":
		return list(ctx, client, c.After)
	case "add_member":
		return client.AddMember(ctx, uint64(c.Node), c.Address)
	case "remove_member":
		if c.Force {
			return client.ForceRemoveMember(ctx, uint64(c.Node))
		}
		return client.RemoveMember(ctx, uint64(c.Node))
	case "set_draining":
		return nil, client.SetDraining(ctx, uint64(c.Node), c.Drains)
	case "set_replicas":
		return nil, client.SetReplicas(ctx, int(c.Replicas))
	case "adopt_version":
		return nil, client.AdoptVersion(ctx, int(c.Version))
	}
	p := client.Partition(c.Partition).WithID(c.PartitionID)
	switch c.Op {
	case "producer", "produce", "outcomes", "flush", "close_producer":
		return a.producing.perform(ctx, p, c)
	case "consumer", "consume", "consumer_position", "commit", "close_consumer":
		return a.consuming.perform(ctx, p, c)
	}
	return onPartition(ctx, p, c)
}

// list gives one page, as the server would.
func list(ctx context.Context, client *barelog.Client, after string) (any, error) {
	const pageSize = 1000
	page := []barelog.PartitionEntry{}
	for entry, err := range client.Partitions(ctx, after) {
		if err != nil {
			return nil, err
		}
		if len(page) == pageSize {
			return object{"partitions": page, "next": page[pageSize-1].Name}, nil
		}
		page = append(page, entry)
	}
	return object{"partitions": page, "next": nil}, nil
}

func onPartition(ctx context.Context, p *barelog.Partition, c *call) (any, error) {
	offset := uint64(c.Offset)
	switch c.Op {
	case "append":
		return p.Append(ctx, c.Record)
	case "append_many":
		if c.ExpectedOffset != nil {
			return *c.ExpectedOffset, p.AppendAt(ctx, uint64(*c.ExpectedOffset), records[[]byte](c))
		}
		return p.AppendBatch(ctx, records[[]byte](c))
	case "import":
		type timed struct {
			Time number
			Data []byte
		}
		var imported []barelog.Record
		for _, r := range records[timed](c) {
			imported = append(imported, barelog.Record{Time: r.Time.time(), Data: r.Data})
		}
		return nil, p.Import(ctx, offset, imported)
	case "get":
		record, err := p.Get(ctx, offset)
		if errors.Is(err, barelog.ErrNoRecord) {
			return nil, nil
		}
		return record, err
	case "fetch":
		r, err := p.Fetch(ctx, barelog.FetchOptions{
			Start: c.start(), Count: int(c.Count), MaxBytes: int(c.MaxBytes), Wait: c.WaitMS.millis(),
		})
		return object{"records": showRecords(r.Records), "next_offset": r.NextOffset, "end_offset": r.EndOffset}, err
	case "info":
		return p.Info(ctx)
	case "create":
		return p.Create(ctx)
	case "trim":
		return p.Trim(ctx, uint64(c.Before))
	case "details":
		details, err := p.Details(ctx)
		return showDetails(details), err
	case "delete":
		return nil, p.Delete(ctx)
	case "set_policy":
		return nil, p.SetPolicy(ctx, barelog.Policy{
			MaxAge: c.MaxAgeMS.millis(), MaxBytes: uint64(c.MaxBytes), Compression: c.Compression,
		})
	case "position":
		position, err := p.Position(ctx, c.Consumer)
		if errors.Is(err, barelog.ErrNoPosition) {
			return nil, nil
		}
		return position, err
	case "positions":
		return p.Positions(ctx)
	case "set_position":
		if c.Expected != nil {
			return nil, p.SetPositionIf(ctx, c.Consumer, uint64(*c.Expected), offset)
		}
		return nil, p.SetPosition(ctx, c.Consumer, offset)
	case "remove_position":
		return nil, p.RemovePosition(ctx, c.Consumer)
	}
	log.Fatalf("there is no call %q", c.Op)
	return nil, nil
}
