package barelog

import (
	"context"
	"net/http"
)

// A Partition is a handle on a name in the cluster, whether or not there is such a partition. It is
// cheap to make, and safe for concurrent use.
//
// Reads are linearizable. A write other than an append is never sent again once its outcome is
// unknown, since a late copy could undo what came after it.
type Partition struct {
	client *Client
	key    partitionKey
}

// Name returns the partition's name.
func (p *Partition) Name() string { return p.key.name }

// WithID returns a handle on the partition that has this name and this [PartitionDetails.ID]. Once
// that one is deleted, the handle's calls fail with [ErrWrongPartition], and make no new partition.
// An empty id sets no such condition.
func (p *Partition) WithID(id string) *Partition {
	return &Partition{client: p.client, key: partitionKey{p.key.name, id}}
}

// Append appends a record, and returns its offset once a quorum has it durably. It makes the
// partition if there is none.
//
// The record is stored at most once. Appends that are in flight together are stored in any order;
// a [Producer] keeps one.
func (p *Partition) Append(ctx context.Context, record []byte) (uint64, error) {
	pool := p.client.pool(p.key)
	return pool.append(ctx, pool.target.request(http.MethodPost, "/records", guarded).withBody(recordType, record))
}

// AppendBatch appends one or more records, all or none, and returns the offset of the first.
func (p *Partition) AppendBatch(ctx context.Context, records [][]byte) (uint64, error) {
	return p.appendBatch(ctx, nil, records)
}

// AppendAt appends the records only if the first gets offset, and otherwise fails with
// [ErrWrongOffset]. So a partition's only writer can settle an unknown outcome by calling it again.
func (p *Partition) AppendAt(ctx context.Context, offset uint64, records [][]byte) error {
	_, err := p.appendBatch(ctx, &offset, records)
	return err
}

func (p *Partition) appendBatch(ctx context.Context, expected *uint64, records [][]byte) (uint64, error) {
	body, err := encodeBatch(records)
	if err != nil {
		return 0, err
	}
	pool := p.client.pool(p.key)
	req := pool.target.request(http.MethodPost, "/batches", guarded).withBody(recordsType, body)
	if expected != nil {
		req = req.withUint("expected_offset", *expected)
	}
	return pool.append(ctx, req)
}

// Import appends records with their own times, only if the first gets offset. Their Offset fields
// are ignored. The times must not decrease, and must lie between the partition's last change and
// now. With no records, the next offset moves up to offset.
func (p *Partition) Import(ctx context.Context, offset uint64, records []Record) error {
	body, err := encodeImport(records)
	if err != nil {
		return err
	}
	t := p.target()
	return t.tell(ctx, t.request(http.MethodPost, "/imports", never).withUint("offset", offset).withBody(recordsType, body))
}

// Info returns the partition's primary and offsets.
func (p *Partition) Info(ctx context.Context) (PartitionInfo, error) {
	t := p.target()
	return askInfo(ctx, t, t.request(http.MethodGet, "", harmless))
}

// Details returns the partition's id, offsets, policy and positions.
func (p *Partition) Details(ctx context.Context) (PartitionDetails, error) {
	return askDetails(ctx, p.target())
}

// Create makes the partition if there is none.
func (p *Partition) Create(ctx context.Context) (PartitionInfo, error) {
	t := p.target()
	return askInfo(ctx, t, t.request(http.MethodPut, "", never))
}

// Trim drops the records before an offset, which is at most the next.
func (p *Partition) Trim(ctx context.Context, before uint64) (PartitionInfo, error) {
	t := p.target()
	return askInfo(ctx, t, t.request(http.MethodPost, "/trim", never).withJSON(object{"before": before}))
}

// SetPolicy replaces the partition's limits and compression. It makes the partition if there is none.
func (p *Partition) SetPolicy(ctx context.Context, policy Policy) error {
	fields, err := policy.encode()
	if err != nil {
		return err
	}
	t := p.target()
	return t.tell(ctx, t.request(http.MethodPut, "/policy", never).withJSON(fields))
}

// Delete drops the partition. A new one of its name starts at offset 0.
func (p *Partition) Delete(ctx context.Context) error {
	t := p.target()
	return t.tell(ctx, t.request(http.MethodDelete, "", never))
}

func (p *Partition) target() target { return p.client.pool(p.key).target }

func askInfo(ctx context.Context, t target, req request) (PartitionInfo, error) {
	return ask[PartitionInfo](ctx, t, req, "name", "first_offset", "next_offset")
}

func askDetails(ctx context.Context, t target) (PartitionDetails, error) {
	type details struct {
		PartitionInfo
		ID        string            `json:"id"`
		Policy    policyJSON        `json:"policy"`
		Positions map[string]uint64 `json:"positions"`
	}
	req := t.request(http.MethodGet, "", harmless).with("details", "true")
	d, err := ask[details](ctx, t, req, "id", "first_offset", "next_offset", "positions")
	return PartitionDetails{d.ID, d.FirstOffset, d.NextOffset, d.Policy.policy(), d.Positions}, err
}
