// This file pins the public API of release 0.2. Later releases must keep it compiling as it is.

package barelog_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"barelog"
)

type ctx = context.Context

var _ interface {
	Partition(string) *barelog.Partition
	Partitions(ctx, string) iter.Seq2[barelog.PartitionEntry, error]
	Ping(ctx) error
	Status(ctx) (barelog.Status, error)
	Overview(ctx) (barelog.Overview, error)
	Members(ctx) (barelog.Membership, error)
	AddMember(ctx, uint64, string) (barelog.Membership, error)
	RemoveMember(ctx, uint64) (barelog.Membership, error)
	ForceRemoveMember(ctx, uint64) (barelog.Membership, error)
	SetDraining(ctx, uint64, bool) error
	SetReplicas(ctx, int) error
	AdoptVersion(ctx, int) error
	Close() error
} = (*barelog.Client)(nil)

var _ interface {
	Name() string
	WithID(string) *barelog.Partition
	Append(ctx, []byte) (uint64, error)
	AppendBatch(ctx, [][]byte) (uint64, error)
	AppendAt(ctx, uint64, [][]byte) error
	Import(ctx, uint64, []barelog.Record) error
	Get(ctx, uint64) ([]byte, error)
	Fetch(ctx, barelog.FetchOptions) (barelog.Range, error)
	Info(ctx) (barelog.PartitionInfo, error)
	Details(ctx) (barelog.PartitionDetails, error)
	Create(ctx) (barelog.PartitionInfo, error)
	Trim(ctx, uint64) (barelog.PartitionInfo, error)
	SetPolicy(ctx, barelog.Policy) error
	Delete(ctx) error
	Position(ctx, string) (uint64, error)
	Positions(ctx) (map[string]uint64, error)
	SetPosition(ctx, string, uint64) error
	SetPositionIf(ctx, string, uint64, uint64) error
	RemovePosition(ctx, string) error
	NewProducer(barelog.ProducerConfig) (*barelog.Producer, error)
	NewConsumer(ctx, barelog.ConsumerConfig) (*barelog.Consumer, error)
} = (*barelog.Partition)(nil)

var _ interface {
	Send(ctx, []byte) (barelog.Receipt, error)
	Flush(ctx) error
	Close(ctx) error
} = (*barelog.Producer)(nil)

var _ interface {
	Done() <-chan struct{}
	Wait(ctx) (uint64, error)
} = barelog.Receipt{}

var _ interface {
	Next(ctx) (barelog.Record, error)
	Records(ctx) iter.Seq2[barelog.Record, error]
	Batches(ctx) iter.Seq2[[]barelog.Record, error]
	Position() uint64
	Commit(ctx) error
	Close() error
} = (*barelog.Consumer)(nil)

var _ interface {
	error
	Is(error) bool
	Unwrap() error
} = (*barelog.Error)(nil)

var (
	_ func(string, barelog.Config) (*barelog.Client, error) = barelog.NewClient
	_ func(uint64) barelog.Start                            = barelog.AtOffset
	_ func(time.Time) barelog.Start                         = barelog.AtTime
	_ func() barelog.Start                                  = barelog.AtEnd
)

// Typed values pin the type of each field.
const (
	s string        = barelog.Version
	n int           = barelog.MaxBatchRecords
	u uint64        = barelog.NoPosition
	d time.Duration = 0
)

var _ = []any{
	barelog.Config{Token: s, CA: []byte{}, Timeout: d, AttemptTimeout: d, ConnectTimeout: d},
	barelog.ProducerConfig{BufferBytes: n, Timeout: d},
	barelog.ConsumerConfig{Name: s, Start: barelog.Start{}, Timeout: d},
	barelog.FetchOptions{Start: barelog.Start{}, Count: n, MaxBytes: n, Wait: d},
	barelog.Record{Offset: u, Time: time.Time{}, Data: []byte{}},
	barelog.Range{Records: []barelog.Record{}, NextOffset: u, EndOffset: u},
	barelog.Policy{MaxAge: d, MaxBytes: u, Compression: barelog.CompressionNone},
	[]barelog.Compression{barelog.CompressionLZ4, barelog.CompressionZstd},
	barelog.Error{Kind: barelog.ErrOther, NextOffset: u, FirstOffset: u, Position: u, LostUntil: u},
	barelog.PartitionInfo{Name: s, Primary: new(u), FirstOffset: u, NextOffset: u},
	barelog.PartitionDetails{ID: s, FirstOffset: u, NextOffset: u, Policy: barelog.Policy{}, Positions: map[string]uint64{}},
	barelog.PartitionEntry{Name: s, ID: s},
	barelog.Status{Node: u, MetadataPrimary: new(u), Backend: s, FormatVersion: n, Partitions: []barelog.PartitionInfo{}},
	barelog.Membership{Members: []barelog.Member{{Node: u, Address: s, StoreID: new(s)}}, Settled: true},
	barelog.Overview{
		Replicas: new(n), Partitions: n, MetadataPrimary: new(u), CanStopOne: true, Settled: true,
		Nodes: []barelog.NodeOverview{{
			Node: u, Address: s, Zone: new(s), State: s, Duty: s, VotesOnMetadata: true,
			Replicas: n, Primaries: n, UsedBytes: new(u), RoomBytes: new(u), CanStop: true,
		}},
		UnderReplicated: []barelog.UnderReplicated{{Name: s, InSync: []uint64{}, Wanted: n}},
		Moves:           []barelog.Move{{Name: s, From: []uint64{}, To: []uint64{}, Percent: n}},
		Unavailable:     []string{}, PlannedMoves: n, Warnings: []string{},
	},
}

func TestErrorMatchesItsOwnKindAlone(t *testing.T) {
	kinds := []barelog.Kind{
		barelog.ErrInvalid, barelog.ErrCanceled, barelog.ErrClosed, barelog.ErrUnreachable,
		barelog.ErrUnavailable, barelog.ErrBusy, barelog.ErrNoAnswer, barelog.ErrSessionGone,
		barelog.ErrWrongOffset, barelog.ErrWrongPosition, barelog.ErrWrongPartition, barelog.ErrOutOfRange,
		barelog.ErrTrimmed, barelog.ErrNoPartition, barelog.ErrNoRecord, barelog.ErrNoPosition,
		barelog.ErrConflict, barelog.ErrFull, barelog.ErrTooLarge, barelog.ErrDamaged,
		barelog.ErrUnauthorized, barelog.ErrTLS, barelog.ErrProtocol, barelog.ErrOther,
	}
	for i, kind := range kinds {
		err := fmt.Errorf("wrapped: %w", &barelog.Error{Kind: kind})
		for j, other := range kinds {
			if got := errors.Is(err, other); got != (i == j) {
				t.Errorf("errors.Is(%v, %v) = %v", err, other, got)
			}
		}
		if errors.Is(err, barelog.ErrUnknownOutcome) {
			t.Errorf("%v has an unknown outcome because of its kind", err)
		}
	}
}
