package barelog

import (
	"context"
	"iter"
	"net/http"
	"strconv"
)

// Ping waits until a node is ready. It does not check the token.
func (c *Client) Ping(ctx context.Context) error {
	return c.cluster.tell(ctx, c.read("/health"))
}

// Status returns one node's report on the primaries and offsets.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return ask[Status](ctx, c.cluster, c.read("/v1/status"), "node", "partitions")
}

// Overview reports the nodes, what is under-replicated or moving, and which nodes may be stopped.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	return ask[Overview](ctx, c.cluster, c.read("/v1/cluster"), "nodes")
}

// Partitions iterates over the partitions whose names come after the given one, in the order of
// their bytes. Give "" for all. It fetches a page at a time, and ends after an error.
func (c *Client) Partitions(ctx context.Context, after string) iter.Seq2[PartitionEntry, error] {
	type listing struct {
		Partitions []PartitionEntry `json:"partitions"`
		Next       string           `json:"next"`
	}
	return func(yield func(PartitionEntry, error) bool) {
		for next := after; ; {
			req := c.read("/v1/partitions")
			if next != "" {
				req = req.with("after", next)
			}
			page, err := ask[listing](ctx, c.cluster, req, "partitions")
			if err == nil && page.Next != "" && page.Next <= next {
				err = unreadable(req, "its pages do not advance")
			}
			if err != nil {
				yield(PartitionEntry{}, err)
				return
			}
			for _, entry := range page.Partitions {
				if !yield(entry, nil) {
					return
				}
			}
			if next = page.Next; next == "" {
				return
			}
		}
	}
}

// Members lists the nodes of the cluster.
func (c *Client) Members(ctx context.Context) (Membership, error) {
	return c.askMembers(ctx, c.read("/v1/members"))
}

// AddMember adds the node that is running at address, which is HOST:PORT. This client's roster
// stays as it is.
func (c *Client) AddMember(ctx context.Context, node uint64, address string) (Membership, error) {
	return c.askMembers(ctx, c.change(http.MethodPut, memberPath(node)).withJSON(object{"address": address}))
}

// RemoveMember removes a node. It stays listed until its replicas have moved.
func (c *Client) RemoveMember(ctx context.Context, node uint64) (Membership, error) {
	return c.askMembers(ctx, c.change(http.MethodDelete, memberPath(node)))
}

// ForceRemoveMember removes a node that is down at once, although partitions may then never have a
// quorum again.
func (c *Client) ForceRemoveMember(ctx context.Context, node uint64) (Membership, error) {
	return c.askMembers(ctx, c.change(http.MethodDelete, memberPath(node)).with("force", "true"))
}

// SetDraining has a node begin to give up all its replicas, or with false, get its share again.
func (c *Client) SetDraining(ctx context.Context, node uint64, draining bool) error {
	method := http.MethodDelete
	if draining {
		method = http.MethodPut
	}
	return c.cluster.tell(ctx, c.change(method, memberPath(node)+"/drain"))
}

// SetReplicas has every partition begin to move to this number of replicas, from 1 to 9.
func (c *Client) SetReplicas(ctx context.Context, replicas int) error {
	return c.cluster.tell(ctx, c.change(http.MethodPut, "/v1/cluster/replicas").withJSON(object{"replicas": replicas}))
}

// AdoptVersion has the cluster adopt a version of the protocol, after which no node can go back to
// an earlier release. It fails with [ErrConflict] while a member is older or down.
func (c *Client) AdoptVersion(ctx context.Context, version int) error {
	return c.cluster.tell(ctx, c.change(http.MethodPut, "/v1/version").withJSON(object{"version": version}))
}

func (c *Client) read(path string) request {
	return c.cluster.request(http.MethodGet, path, harmless)
}

func (c *Client) change(method, path string) request {
	return c.cluster.request(method, path, never)
}

func (c *Client) askMembers(ctx context.Context, req request) (Membership, error) {
	return ask[Membership](ctx, c.cluster, req, "members")
}

func memberPath(node uint64) string { return "/v1/members/" + strconv.FormatUint(node, 10) }
