package barelog

import (
	"errors"
	"net/http"
	"testing"
	"time"
)

// consumerOfThree reads a partition that has the offsets 5 to 7.
func consumerOfThree(t *testing.T) *Consumer {
	client := mock(t, Config{}, routes{
		"GET /v1/partitions/p": say(`{"id": "i", "first_offset": 5, "next_offset": 8, "positions": {}}`),
		"GET /v1/partitions/p/records": func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("from") == "8" {
				<-r.Context().Done()
				return
			}
			record := Record{Time: time.Unix(1, 0)}
			w.Write(encodeRange(t, Range{Records: []Record{record, record, record}, NextOffset: 8, EndOffset: 8}))
		},
	})
	consumer := must(client.Partition("p").NewConsumer(t.Context(), ConsumerConfig{}))
	t.Cleanup(func() { consumer.Close() })
	return consumer
}

func TestLoopThatIsLeftLosesNoRecord(t *testing.T) {
	consumer := consumerOfThree(t)
	for record, err := range consumer.Records(t.Context()) {
		if err != nil || record.Offset != 5 || consumer.Position() != 6 {
			t.Errorf("got %v, %v at position %d; want offset 5", record, err, consumer.Position())
		}
		break
	}
	for records, err := range consumer.Batches(t.Context()) {
		if len(records) != 2 || records[0].Offset != 6 || consumer.Position() != 8 {
			t.Errorf("got %v, %v at position %d; want offsets 6 and 7", records, err, consumer.Position())
		}
		break
	}
}

func TestCloseEndsALoopThatWaits(t *testing.T) {
	consumer := consumerOfThree(t)
	var errs []error
	for _, err := range consumer.Batches(t.Context()) {
		errs = append(errs, err)
		go consumer.Close()
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], ErrClosed) {
		t.Errorf("got %v; want one batch and then ErrClosed", errs)
	}
}
