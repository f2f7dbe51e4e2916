package barelog

import (
	"context"
	"maps"
	"sync"
)

// remembered is how many partitions keep their routes and sessions, beyond those in use.
const remembered = 16384

// A Client is a client of one cluster. It is safe for concurrent use.
type Client struct {
	cluster target

	mu      sync.Mutex
	pools   map[partitionKey]*pool
	sweepAt int
}

type partitionKey struct{ name, id string }

// NewClient returns a client of the nodes in roster, which reads like "http://db1:7401,db2:7401",
// or the same with https://. The roster need not name every node. The client connects when a call
// needs it, and only ever to these nodes.
func NewClient(roster string, config Config) (*Client, error) {
	nodes, err := parseRoster(roster)
	if err != nil {
		return nil, err
	}
	if config, err = config.withDefaults(); err != nil {
		return nil, err
	}
	r, err := newRouter(nodes, config)
	if err != nil {
		return nil, err
	}
	return &Client{
		cluster: target{router: r, last: new(lastRoute), timeout: config.Timeout},
		pools:   map[partitionKey]*pool{},
		sweepAt: remembered,
	}, nil
}

// Partition returns a handle on the partition of this name, and sends nothing. A name is 1 to 255
// bytes of UTF-8. With any other, the handle's calls fail with [ErrInvalid].
func (c *Client) Partition(name string) *Partition {
	return &Partition{client: c, key: partitionKey{name: name}}
}

// Close ends the idle sessions, for at most 2 s, which leaves their places to other clients. Then
// it closes the connections, so that calls in flight fail, and later ones fail with [ErrClosed].
// Close producers and consumers first. The error is always nil.
func (c *Client) Close() error {
	var endings sync.WaitGroup
	c.mu.Lock()
	for _, p := range c.pools {
		for s := p.take(); s != nil; s = p.take() {
			endings.Go(func() { s.end(context.Background(), p.target) })
		}
	}
	c.mu.Unlock()
	endings.Wait()
	c.cluster.router.close()
	return nil
}

// pool returns what all handles of one partition share.
func (c *Client) pool(key partitionKey) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.pools[key]; p != nil {
		return p
	}
	if len(c.pools) >= c.sweepAt {
		maps.DeleteFunc(c.pools, func(_ partitionKey, p *pool) bool { return !p.isInUse() })
		c.sweepAt = len(c.pools) + remembered
	}
	name, err := segment("partition", key.name)
	t := c.cluster
	t.last, t.path, t.id, t.invalid = new(lastRoute), "/v1/partitions/"+name, key.id, err
	p := newPool(t)
	if err == nil {
		c.pools[key] = p
	}
	return p
}
