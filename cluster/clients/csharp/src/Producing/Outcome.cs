namespace Barelog.Client.Producing;

/// <summary>The outcome of a batch, which the receipts of all its records share.</summary>
internal sealed class Outcome() : TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously)
{
    // If the batch was split, this speaks only for so many records, and the rest for those after them.
    private int _count = int.MaxValue;
    private Outcome? _rest;

    public long FirstOffset { get; private set; }

    public BarelogException? Error { get; private set; }

    public void Store(long firstOffset)
    {
        FirstOffset = firstOffset;
        SetResult();
    }

    public void Fail(BarelogException error)
    {
        Error = error;
        SetResult();
    }

    /// <summary>Returns a new outcome for all but the first so many records.</summary>
    public Outcome SplitAfter(int count)
    {
        _rest = new Outcome { _count = _count - count, _rest = _rest };
        _count = count;
        return _rest;
    }

    /// <summary>Finds the part that has a record, or an earlier one that is still awaited, and may yet be split.</summary>
    public bool TryFind(ref int index, out Outcome part)
    {
        for (part = this; part.Task.IsCompleted; part = part._rest)
        {
            if (part._rest is null || index < part._count)
            {
                return true;
            }

            index -= part._count;
        }

        return false;
    }
}
