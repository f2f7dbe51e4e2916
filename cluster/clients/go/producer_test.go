package barelog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestBufferFillsBatchesUpToTheirLimit(t *testing.T) {
	b := newBuffer(1 << 30)
	for _, size := range []int{batchBytes/2 - lengthSize, batchBytes/2 - lengthSize, 0, batchBytes} {
		must(b.add(t.Context(), make([]byte, size)))
	}
	for range MaxBatchRecords + 1 {
		must(b.add(t.Context(), nil))
	}
	var counts []int
	for _, batch := range b.batches {
		counts = append(counts, batch.count)
	}
	if want := []int{2, 1, 1, MaxBatchRecords, 1}; !slices.Equal(counts, want) {
		t.Errorf("got batches of %v records; want %v", counts, want)
	}
}

func TestFullBufferTakesNothingUntilThereIsRoom(t *testing.T) {
	b := newBuffer(10)
	must(b.add(t.Context(), make([]byte, 20)))
	_, room, _ := b.tryAdd(nil)
	if room == nil {
		t.Fatal("a full buffer took a record")
	}
	b.release(24)
	<-room
	if _, room, err := b.tryAdd(nil); room != nil || err != nil {
		t.Errorf("an empty buffer refused a record: %v", err)
	}
}

func TestReceiptsOfASplitBatchGetTheOutcomeOfTheirPart(t *testing.T) {
	b := newBatch(0)
	receipts := []Receipt{b.add([]byte("a")), b.add([]byte("b")), b.add(make([]byte, 99)), b.add(nil)}
	parts := b.split(10)
	if len(parts) != 3 {
		t.Fatalf("got %d parts; want 3", len(parts))
	}
	parts[0].resolve(5, nil)
	parts[1].resolve(20, nil)
	parts[2].resolve(0, ErrFull)
	for i, want := range []part{{offset: 5}, {offset: 6}, {offset: 20}, {err: ErrFull}} {
		if offset, err := receipts[i].Wait(t.Context()); offset != want.offset || err != want.err {
			t.Errorf("record %d: got %d, %v; want %d, %v", i, offset, err, want.offset, want.err)
		}
	}
}

func TestCloseThatIsCanceledSettlesEveryReceipt(t *testing.T) {
	arrived := make(chan struct{}, 10)
	client := mock(t, Config{}, routes{"POST /v1/partitions/p/records": hold(arrived)})
	producer := must(client.Partition("p").NewProducer(ProducerConfig{}))
	sent := must(producer.Send(t.Context(), nil))
	<-arrived
	unsent := must(producer.Send(t.Context(), nil))
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	if err := producer.Flush(ended); !errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("Flush: got %v; want an unknown outcome", err)
	}
	if err := producer.Close(ended); !errors.Is(err, ErrUnknownOutcome) || !errors.Is(err, context.Canceled) {
		t.Errorf("Close: got %v; want an unknown outcome and context.Canceled", err)
	}
	if _, err := sent.Wait(t.Context()); !errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("the record that was sent: got %v; want an unknown outcome", err)
	}
	if _, err := unsent.Wait(ended); err == nil || errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("the record that was not: got %v; want it not stored", err)
	}
}

func TestGoroutinesShareAProducer(t *testing.T) {
	// Each batch's number sets its offsets apart.
	store := func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, `{"offset": %s000}`, r.Header.Get("Barelog-Request"))
	}
	client := mock(t, Config{}, routes{"POST /v1/partitions/p/records": store, "POST /v1/partitions/p/batches": store})
	producer := must(client.Partition("p").NewProducer(ProducerConfig{BufferBytes: 1 << 20}))
	var senders sync.WaitGroup
	var taken sync.Map
	for range 4 {
		senders.Go(func() {
			var receipts []Receipt
			for range 200 {
				receipts = append(receipts, must(producer.Send(t.Context(), make([]byte, 10_000))))
			}
			var last uint64
			for _, receipt := range receipts {
				offset := must(receipt.Wait(t.Context()))
				if _, twice := taken.Swap(offset, true); twice || offset <= last {
					t.Errorf("offset %d came after %d, or twice", offset, last)
				}
				last = offset
			}
		})
	}
	senders.Wait()
	if err := producer.Close(t.Context()); err != nil {
		t.Error(err)
	}
	if _, err := producer.Send(t.Context(), nil); !errors.Is(err, ErrClosed) {
		t.Errorf("Send after Close: got %v; want ErrClosed", err)
	}
}

func TestCloseThatRunsOutOfTimeSaysSo(t *testing.T) {
	client := mock(t, Config{}, routes{"POST /v1/partitions/p/records": hold(make(chan struct{}, 10))})
	producer := must(client.Partition("p").NewProducer(ProducerConfig{}))
	must(producer.Send(t.Context(), nil))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := producer.Close(ctx); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		t.Errorf("got %v; want context.DeadlineExceeded alone", err)
	}
}
