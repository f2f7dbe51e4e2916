using System.Text.Json;
using Barelog.Client.Consuming;
using Barelog.Client.Routing;
using Barelog.Client.Sessions;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client;

/// <summary>A handle on a partition's name, whether or not there is such a partition. Any thread may use it.</summary>
/// <remarks>
/// Reads are linearizable. A call that fails throws <see cref="BarelogException"/>, and a write that is canceled
/// throws <see cref="WriteCanceledException"/>. Both say whether the outcome is unknown.
/// </remarks>
public sealed class Partition
{
    private readonly SessionPools _pools;
    private readonly SessionPool _pool;
    private readonly Target _target;
    private readonly TimeSpan _deadline;

    internal Partition(SessionPools pools, string name, string? id, TimeSpan deadline)
    {
        (_pools, _pool, _deadline, Name) = (pools, pools.Find(name, id), deadline, name);
        _target = _pool.Target;
    }

    /// <summary>Its name.</summary>
    public string Name { get; }

    /// <summary>Gives a handle whose calls, producers and consumers have another <see cref="BarelogClientOptions.Deadline"/>.</summary>
    public Partition WithDeadline(TimeSpan deadline) => new(_pools, Name, _target.Id, Clock.Limit(deadline));

    /// <summary>
    /// Gives a handle on the partition with this <see cref="PartitionDetails.Id"/>. Once that one is deleted, its
    /// calls fail with <see cref="BarelogErrorKind.WrongPartition"/>, and make no new partition.
    /// </summary>
    public Partition WithId(string id)
    {
        ArgumentException.ThrowIfNullOrEmpty(id);
        return new(_pools, Name, id, _deadline);
    }

    /// <summary>
    /// Appends a record at most once, and returns its offset once a quorum has it durably. It makes the partition if
    /// there is none. Appends that are in flight together are stored in any order.
    /// </summary>
    /// <param name="record">Its bytes, which must not change until the task ends.</param>
    /// <param name="cancellationToken">Ends the call.</param>
    public Task<long> AppendAsync(ReadOnlyMemory<byte> record, CancellationToken cancellationToken = default) =>
        _pool.AppendAsync(_target.AppendRecord(record), Begin(), cancellationToken);

    /// <summary>Appends one or more records, all or none, and returns the offset of the first.</summary>
    /// <param name="records">The records, which are copied.</param>
    /// <param name="expectedOffset">If the first would get another offset, the call fails with <see cref="BarelogErrorKind.WrongOffset"/>.</param>
    /// <param name="cancellationToken">Ends the call.</param>
    public Task<long> AppendBatchAsync(
        IEnumerable<ReadOnlyMemory<byte>> records, long? expectedOffset = null, CancellationToken cancellationToken = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(expectedOffset ?? 0, nameof(expectedOffset));
        var call = _target.AppendBatch(RecordCodec.EncodeBatch(records)).WithQuery("expected_offset", expectedOffset);
        return _pool.AppendAsync(call, Begin(), cancellationToken);
    }

    /// <summary>
    /// Appends records with their own times, only if the first gets <paramref name="offset"/>. The times must not
    /// decrease, and must lie between the partition's last change and now. With no records, the next offset moves up.
    /// </summary>
    public Task ImportAsync(long offset, IEnumerable<TimedRecord> records, CancellationToken cancellationToken = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        var call = Change(HttpMethod.Post, "/imports").WithQuery("offset", offset)
            .WithBody(RecordCodec.MediaType, RecordCodec.EncodeImport(records));
        return AskAsync(call, Answers.Done, cancellationToken);
    }

    /// <summary>Makes an ordered producer. Its first record makes the partition if there is none.</summary>
    public Producer CreateProducer(ProducerOptions? options = null)
    {
        _target.Router.ThrowIfDisposed();
        return new(_target, _deadline, options ?? new());
    }

    /// <summary>Makes a consumer, which reads the partition in order and waits at its end.</summary>
    public async Task<Consumer> CreateConsumerAsync(ConsumerOptions? options = null, CancellationToken cancellationToken = default)
    {
        var (name, start) = (options?.Name, options?.Start ?? StartAt.First);
        var positionPath = name is null ? null : PositionPath(name);
        var details = await GetDetailsAsync(cancellationToken).ConfigureAwait(false);
        var target = _target.WithId(details.Id);
        long? stored = name is not null && details.Positions.TryGetValue(name, out var position) ? position : null;

        var from = stored ?? (start.IsEnd ? details.NextOffset : start.From);
        if (from is null && start.Since is not null)
        {
            var found = await target.FetchAsync(new() { Since = start.Since, Count = 1 }, _deadline, cancellationToken).ConfigureAwait(false);
            from = found.NextOffset - found.Records.Count;
        }

        return new Consumer(
            new ReadAhead((fetch, token) => target.FetchAsync(fetch, _deadline, token), from),
            from ?? details.FirstOffset,
            positionPath is null ? null : new StoredPosition(target, positionPath, stored, _deadline));
    }

    /// <summary>Reads the record at an offset, or gives <see langword="null"/> if there is none yet.</summary>
    public async Task<byte[]?> GetRecordAsync(long offset, CancellationToken cancellationToken = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        try
        {
            return (await _target.SendAsync(Read($"/records/{offset}"), Begin(), cancellationToken).ConfigureAwait(false)).ToArray();
        }
        catch (BarelogException error) when (error.Kind is BarelogErrorKind.NoRecord)
        {
            return null;
        }
    }

    /// <summary>Reads a run of records, by default from the first that is kept.</summary>
    public Task<FetchResult> FetchAsync(FetchOptions? options = null, CancellationToken cancellationToken = default)
    {
        _target.Router.ThrowIfDisposed();
        return _target.FetchAsync(options ?? new(), _deadline, cancellationToken);
    }

    /// <summary>Gives its primary and its offsets.</summary>
    public Task<PartitionInfo> GetInfoAsync(CancellationToken cancellationToken = default) =>
        AskAsync(Read(""), Answers.Info, cancellationToken);

    /// <summary>Gives its id, offsets, policy and positions.</summary>
    public Task<PartitionDetails> GetDetailsAsync(CancellationToken cancellationToken = default) =>
        AskAsync(Read("").WithQuery("details", "true"), Answers.Details, cancellationToken);

    /// <summary>Makes the partition if there is none.</summary>
    public Task<PartitionInfo> CreateAsync(CancellationToken cancellationToken = default) =>
        AskAsync(Change(HttpMethod.Put, ""), Answers.Info, cancellationToken);

    /// <summary>Drops the records before an offset, which is at most the next.</summary>
    public Task<PartitionInfo> TrimAsync(long before, CancellationToken cancellationToken = default)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(before);
        return AskAsync(Change(HttpMethod.Post, "/trim").WithJson(new() { ["before"] = before }), Answers.Info, cancellationToken);
    }

    /// <summary>Deletes the partition. A new one of its name starts at offset 0.</summary>
    public Task DeleteAsync(CancellationToken cancellationToken = default) =>
        AskAsync(Change(HttpMethod.Delete, ""), Answers.Done, cancellationToken);

    /// <summary>Replaces its limits and its compression. It makes the partition if there is none.</summary>
    public Task SetPolicyAsync(PartitionPolicy policy, CancellationToken cancellationToken = default) =>
        AskAsync(Change(HttpMethod.Put, "/policy").WithJson(PolicyCodec.Encode(policy)), Answers.Done, cancellationToken);

    /// <summary>Gives a consumer's position, or <see langword="null"/> if it has none.</summary>
    public async Task<long?> GetPositionAsync(string consumer, CancellationToken cancellationToken = default)
    {
        try
        {
            return await AskAsync(Read(PositionPath(consumer)), Answers.Offset, cancellationToken).ConfigureAwait(false);
        }
        catch (BarelogException error) when (error.Kind is BarelogErrorKind.NoPosition)
        {
            return null;
        }
    }

    /// <summary>Gives every consumer's position.</summary>
    public Task<IReadOnlyDictionary<string, long>> GetPositionsAsync(CancellationToken cancellationToken = default) =>
        AskAsync(Read("/positions"), Answers.Positions, cancellationToken);

    /// <summary>Stores a consumer's position, which is at most the next offset.</summary>
    public Task SetPositionAsync(string consumer, long offset, CancellationToken cancellationToken = default) =>
        AskAsync(_target.SetPosition(PositionPath(consumer), offset), Answers.Done, cancellationToken);

    /// <summary>
    /// Stores a consumer's position only if it has the <paramref name="expected"/> one, where <see langword="null"/>
    /// means none. Otherwise it fails with <see cref="BarelogErrorKind.WrongPosition"/>.
    /// </summary>
    public Task CompareAndSetPositionAsync(string consumer, long? expected, long offset, CancellationToken cancellationToken = default) =>
        AskAsync(_target.CompareAndSetPosition(PositionPath(consumer), expected, offset), Answers.Done, cancellationToken);

    /// <summary>Removes a consumer's position, if it has one.</summary>
    public async Task RemovePositionAsync(string consumer, CancellationToken cancellationToken = default)
    {
        try
        {
            await AskAsync(Change(HttpMethod.Delete, PositionPath(consumer)), Answers.Done, cancellationToken).ConfigureAwait(false);
        }
        catch (BarelogException error) when (error is { Kind: BarelogErrorKind.NoPosition, IsOutcomeUnknown: false })
        {
            // There was none to remove.
        }
    }

    private static string PositionPath(string consumer) => $"/positions/{Names.Segment(consumer)}";

    private Deadline Begin() => _target.Router.Begin(_deadline);

    private Call Read(string path) => _target.Call(HttpMethod.Get, path, Replay.Harmless);

    private Call Change(HttpMethod method, string path) => _target.Call(method, path, Replay.Never);

    private Task<T> AskAsync<T>(Call call, Func<JsonElement, T> read, CancellationToken cancellationToken) =>
        _target.AskAsync(call, read, Begin(), cancellationToken);
}
