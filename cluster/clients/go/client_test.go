package barelog

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestPartitionsGoesThroughAllPages(t *testing.T) {
	pages := map[string]string{
		"":  `{"partitions": [{"name": "a"}, {"name": "&"}], "next": "&"}`,
		"&": `{"partitions": [{"name": "c"}], "next": null}`,
	}
	client := mock(t, Config{}, routes{"GET /v1/partitions": func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, pages[r.FormValue("after")])
	}})
	var names []string
	for entry, err := range client.Partitions(t.Context(), "") {
		names = append(names, must(entry, err).Name)
	}
	if want := []string{"a", "&", "c"}; !slices.Equal(names, want) {
		t.Errorf("got %q; want %q", names, want)
	}
}

func TestCanceledWriteIsUnknownOnlyOnceItIsSent(t *testing.T) {
	arrived := make(chan struct{}, 1)
	p := mock(t, Config{}, routes{"POST /v1/partitions/p/records": hold(arrived)}).Partition("p")
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		<-arrived
		// An errgroup passes another call's error on so.
		cancel(ErrUnknownOutcome)
	}()
	for _, wantUnknown := range []bool{true, false} {
		record := []byte("a")
		_, err := p.Append(ctx, record)
		record[0] = 'b' // The race detector sees it if the record is still being read.
		if !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnknownOutcome) != wantUnknown {
			t.Errorf("got %v; want context.Canceled, with unknown = %v", err, wantUnknown)
		}
	}
}

func TestTimeoutYieldsToTheWaitAndToTheContext(t *testing.T) {
	p := mock(t, Config{Timeout: 50 * time.Millisecond}, routes{
		"GET /v1/partitions/p/records": func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(150 * time.Millisecond)
			w.Write(encodeRange(t, Range{}))
		},
		"GET /v1/partitions/p/records/0": hold(make(chan struct{}, 100)),
	}).Partition("p")
	if _, err := p.Fetch(t.Context(), FetchOptions{Wait: time.Minute}); err != nil {
		t.Errorf("with a wait: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := p.Fetch(ctx, FetchOptions{}); err != nil {
		t.Errorf("with a later deadline: %v", err)
	}
	if _, err := p.Get(t.Context(), 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with neither: got %v; want context.DeadlineExceeded", err)
	}
}

func TestFetchAtEndAsksForTheNextOffset(t *testing.T) {
	client := mock(t, Config{}, routes{
		"GET /v1/partitions/p": say(`{"name": "p", "first_offset": 0, "next_offset": 7}`),
		"GET /v1/partitions/p/records": func(w http.ResponseWriter, r *http.Request) {
			if want := "from=7&max_bytes=8388608"; r.URL.RawQuery != want {
				t.Errorf("got the query %q; want %q", r.URL.RawQuery, want)
			}
			w.Write(encodeRange(t, Range{NextOffset: 7}))
		},
	})
	if r, err := client.Partition("p").Fetch(t.Context(), FetchOptions{Start: AtEnd(), MaxBytes: 1 << 30}); r.NextOffset != 7 {
		t.Errorf("got %v, %v; want the next offset 7", r, err)
	}
}

func TestBadArgumentsAreInvalid(t *testing.T) {
	client := mock(t, Config{}, nil)
	ctx, p := t.Context(), client.Partition("p")
	second := func(_ any, err error) error { return err }
	for what, err := range map[string]error{
		"timeout":     second(NewClient("http://127.0.0.1:1", Config{Timeout: -1})),
		"empty CA":    second(NewClient("https://127.0.0.1:1", Config{CA: []byte{}})),
		"name":        second(client.Partition("\xff").Append(ctx, nil)),
		"producer":    second(client.Partition("").NewProducer(ProducerConfig{})),
		"buffer":      second(p.NewProducer(ProducerConfig{BufferBytes: -1})),
		"count":       second(p.Fetch(ctx, FetchOptions{Count: -1})),
		"age":         p.SetPolicy(ctx, Policy{MaxAge: -1}),
		"huge header": p.WithID(strings.Repeat("x", 2<<20)).Delete(ctx),
	} {
		if !errors.Is(err, ErrInvalid) || errors.Is(err, ErrUnknownOutcome) {
			t.Errorf("%s: got %v; want ErrInvalid", what, err)
		}
	}
}

func TestClosedClientMakesNoCall(t *testing.T) {
	client := mock(t, Config{}, routes{"POST /v1/partitions/p/records": say(`{"offset": 0}`)})
	must(client.Partition("p").Append(t.Context(), nil))
	client.Close()
	if _, err := client.Partition("p").Append(t.Context(), nil); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v; want ErrClosed", err)
	}
}

func TestCloseEndsCallsOnAConnectionThatIsGoingAway(t *testing.T) {
	arrived := make(chan struct{}, 1)
	client := mock(t, Config{Timeout: 2 * time.Second}, routes{
		"DELETE /v1/partitions/p": hold(arrived),
		"GET /v1/members": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close") // In HTTP/2, net/http sends a GOAWAY for this.
			io.WriteString(w, `{"members": []}`)
		},
	})
	deleted := make(chan error)
	go func() { deleted <- client.Partition("p").Delete(t.Context()) }()
	<-arrived
	node := client.cluster.router.nodes[0]
	for first := must(node.sharedConnect()); must(node.sharedConnect()) == first; {
		must(client.Members(t.Context()))
	}
	client.Close()
	if err := <-deleted; !errors.Is(err, ErrUnknownOutcome) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v; want an unknown outcome before the deadline", err)
	}
}

func TestHugeAnswerFailsTheCall(t *testing.T) {
	huge := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(maxAnswer+1))
	}
	p := mock(t, Config{Timeout: time.Second}, routes{"/v1/partitions/p/records": huge}).Partition("p")
	if _, err := p.Fetch(t.Context(), FetchOptions{}); !errors.Is(err, ErrProtocol) || errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("a read: got %v; want ErrProtocol", err)
	}
	if _, err := p.Append(t.Context(), nil); !errors.Is(err, ErrProtocol) || !errors.Is(err, ErrUnknownOutcome) {
		t.Errorf("a write: got %v; want ErrProtocol and an unknown outcome", err)
	}
}

func TestPartitionsEndsIfThePagesDoNotAdvance(t *testing.T) {
	client := mock(t, Config{}, routes{"GET /v1/partitions": say(`{"partitions": [], "next": "a"}`)})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var last error
	for _, last = range client.Partitions(ctx, "") {
	}
	if !errors.Is(last, ErrProtocol) {
		t.Errorf("got %v; want ErrProtocol", last)
	}
}
