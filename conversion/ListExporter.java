import java.io.IOException;
import java.io.OutputStream;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.lucene.index.PostingsEnum;
import org.apache.lucene.index.Terms;
import org.apache.lucene.index.TermsEnum;
import org.apache.lucene.search.DocIdSetIterator;
import org.apache.lucene.util.Bits;
import org.apache.lucene.util.BytesRef;

/**
 * Streams one field's posting lists for PostingsExporter, and decodes them on all cores.
 *
 * <p>A task is a stretch of terms. Its frames of postings and then its frame of terms are written
 * once those of all earlier tasks have been.
 */
final class ListExporter {
  private static final int POSTINGS_PER_TASK = 1 << 19;
  private static final int TERMS_PER_TASK = 1 << 14;
  /** Half a frame, which leaves room for the longest term that Lucene allows. */
  private static final int TEXT_PER_TASK = PostingsExporter.FRAME_BYTES / 2;
  /** More would only wait for the pipe. */
  private static final int MOST_THREADS = 16;
  private static final int POSTINGS_FRAME_BYTES = 1 << 24;

  private final Terms terms;
  private final Bits live;
  private final OutputStream out;
  private final TermsEnum unclaimed;
  private BytesRef nextTerm;
  private int claimedTasks;
  private int writtenTasks;
  private boolean hasFailed;

  ListExporter(Terms terms, Bits live, OutputStream out) throws IOException {
    this.terms = terms;
    this.live = live;
    this.out = out;
    unclaimed = terms.iterator();
    nextTerm = unclaimed.next();
  }

  void writeAll() throws IOException {
    int cores = Math.min(Runtime.getRuntime().availableProcessors(), MOST_THREADS);
    int threads = (int) Math.min(cores, 1 + terms.getSumDocFreq() / POSTINGS_PER_TASK);
    try (ExecutorService pool = Executors.newFixedThreadPool(threads)) {
      for (Future<Void> worker : pool.invokeAll(Collections.<Callable<Void>>nCopies(threads, this::work))) {
        worker.get();
      }
    } catch (ExecutionException | InterruptedException error) {
      if (error.getCause() instanceof IOException cause) {
        throw cause;
      }
      throw new IOException(error.getCause());
    }
  }

  private Void work() throws IOException, InterruptedException {
    try {
      PostingsExporter postings = new PostingsExporter(out, PostingsExporter.POSTINGS, POSTINGS_FRAME_BYTES);
      PostingsExporter vocabulary = new PostingsExporter(out, PostingsExporter.TERMS, PostingsExporter.FRAME_BYTES);
      TermsEnum term = terms.iterator();
      while (writeNextTask(term, postings, vocabulary)) {
        pass(false);
      }
      return null;
    } catch (Throwable error) {
      pass(true);
      throw error;
    }
  }

  /** Returns false if no task is left, or another thread has failed. */
  private boolean writeNextTask(TermsEnum term, PostingsExporter postings, PostingsExporter vocabulary)
      throws IOException, InterruptedException {
    int task;
    int count = 0;
    BytesRef first;
    synchronized (unclaimed) {
      if (nextTerm == null) {
        return false;
      }
      task = claimedTasks++;
      first = BytesRef.deepCopyOf(nextTerm);
      long size = 0;
      int text = 0;
      while (nextTerm != null && size < POSTINGS_PER_TASK && count < TERMS_PER_TASK && text < TEXT_PER_TASK) {
        count++;
        size += unclaimed.docFreq();
        text += nextTerm.length;
        nextTerm = unclaimed.next();
      }
    }
    term.seekCeil(first);
    PostingsEnum list = null;
    for (; count > 0; count--, term.next()) {
      list = term.postings(list, PostingsEnum.FREQS);
      int written = 0;
      for (int doc = list.nextDoc(); doc != DocIdSetIterator.NO_MORE_DOCS; doc = list.nextDoc()) {
        if (live == null || live.get(doc)) {
          if (!postings.integers.hasRemaining() && !flushInTurn(task, postings)) {
            return false;
          }
          postings.integers.putInt(doc).putInt(list.freq());
          written++;
        }
      }
      vocabulary.addString(term.term()).putInt(written).putInt(term.docFreq());
      vocabulary.addLong(term.totalTermFreq());
    }
    return flushInTurn(task, postings) && flushInTurn(task, vocabulary);
  }

  private synchronized boolean flushInTurn(int task, PostingsExporter frame) throws IOException, InterruptedException {
    while (writtenTasks != task && !hasFailed) {
      wait();
    }
    if (!hasFailed) {
      frame.flush();
    }
    return !hasFailed;
  }

  /** Lets the next task write, or after a failure stops all. */
  private synchronized void pass(boolean isFailure) {
    writtenTasks++;
    hasFailed |= isFailure;
    notifyAll();
  }
}
